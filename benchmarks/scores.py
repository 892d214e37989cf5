"""Score the tuned presets, and write the table in docs/results.md.

python benchmarks/scores.py            all of them
python benchmarks/scores.py Acrobot    those whose name matches this regular expression
"""

import json
import re
import sys
from statistics import median
from typing import Any

from jobs import EVALUATION_EPISODES, EVALUATION_SEED, TRAINING_SEEDS, on_all_cores
from publishing import HERE, machine, number, publish, table

import canter

RESULTS = HERE / "scores.json"

# "algorithm environment [bounds]" -> the score to reach, if there is one
TARGETS = {
    "dqn Acrobot-v1": -90,
    "dqn CartPole-v1": 475,
    "dqn LunarLander-v3": None,
    "dqn MountainCar-v0": None,
    "ppo Acrobot-v1": -90,
    "ppo CartPole-v1": 475,
    "ppo LunarLander-v3": 230,
    "ppo LunarLanderContinuous-v3": None,
    "ppo MountainCar-v0": None,
    "ppo MountainCarContinuous-v0": None,
    "ppo Pendulum-v1": -200,
    "sac LunarLanderContinuous-v3": None,
    "sac LunarLanderContinuous-v3 lander-stabilize": 230,
    "sac MountainCarContinuous-v0": None,
    "sac Pendulum-v1": -175,
    "sac Pendulum-v1 pendulum-stabilize": -175,
}


def score(job: tuple[str, int]) -> tuple[str, int, dict[str, Any]]:
    name, seed = job
    algo, env, bounds = [*name.split(), None][:3]
    run = canter.train(
        algo, env, seed=seed, bounds=bounds, preset="tuned", eval_every=0, progress=False
    )
    result = canter.evaluate(run.policy, env, episodes=EVALUATION_EPISODES, seed=EVALUATION_SEED)
    facts = {"steps": run.config["steps"], "backend": run.backend, "machine": machine()}
    return name, seed, facts | {"score": round(result.returns.mean(), 1)}


def row(name: str, runs: list[dict[str, Any]]) -> list[str]:
    algo, *task = name.split()
    middle, target = median(run["score"] for run in runs), TARGETS[name]
    return [
        f"`{algo}`",
        " under ".join(task),
        f"**{number(middle)}**",
        ", ".join(number(run["score"]) for run in runs),
        "" if target is None else number(target) + ("" if middle >= target else " (missed)"),
        number(runs[0]["steps"]),
        runs[0]["backend"],
    ]


def main(wanted: str = "") -> None:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    jobs = [(name, seed) for name in TARGETS if re.search(wanted, name) for seed in TRAINING_SEEDS]
    for name, seed, run in on_all_cores(score, jobs):
        print(f"{name}, seed {seed}: {run['score']}", flush=True)
        results.setdefault(name, {})[str(seed)] = run
        RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    runs = {n: [results[n][str(seed)] for seed in TRAINING_SEEDS] for n in TARGETS if n in results}
    headings = "Algorithm", "Environment", "Score", "Seeds 0, 1, 2", "Target", "Steps", "Backend"
    scores = table(headings, [row(*item) for item in runs.items()])
    machines = sorted({run["machine"] for of_one in runs.values() for run in of_one})
    publish("results.md", "scores", f"{scores}\n\nMeasured on {'; '.join(machines)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
