"""The study in docs/action-bounds.md: train, then write its tables and plots.

Finished runs are kept in runs/action-bounds, and are not repeated until that folder is removed.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from common.jobs import EVALUATION_EPISODES, EVALUATION_SEED, TRAINING_SEEDS, on_all_cores
from common.publishing import HERE, machine, number, publish, table
from figures.bounds_figures import crash_curves, polar_plots, return_curves

import canter
from canter.envs.bounds.built_in import RULES
from canter.runs import presets

KEPT = HERE.parent / "runs" / "action-bounds"
PENDULUM, LANDER = "Pendulum-v1", "LunarLanderContinuous-v3"
PENDULUM_RULES = "pendulum-stabilize", "pendulum-avoid"
MAPS = "linear", "piecewise", "hyperbolic", "clip"
PENDULUM_SEEDS = range(5)


class Job(NamedTuple):
    env: str
    rule: str | None
    bounds_map: str
    preset: str
    seed: int

    @property
    def file(self) -> Any:
        return KEPT / f"{'-'.join(map(str, self))}.npz"


class Witness(gym.Wrapper):
    """Notes each observation and action, and reports a crash or a flight off screen as a cost."""

    def __init__(self, env_id: str, notes: list[Any] | None = None):
        super().__init__(gym.make(env_id))
        self._notes = notes

    def reset(self, **keywords: Any) -> Any:
        self._obs, info = super().reset(**keywords)
        return self._obs, info

    def step(self, action: Any) -> Any:
        if self._notes is not None:
            self._notes.append((self._obs, action.copy()))
        self._obs, reward, terminated, truncated, _ = super().step(action)
        return self._obs, reward, terminated, truncated, {"cost": terminated and reward == -100}


def study(job: Job) -> Job:
    # The same settings with and without a rule, so that only the bounds differ.
    _, options = presets.choose(job.preset, "sac", job.env, bounded=True)
    if job.env == LANDER:
        env, options = lambda: Witness(LANDER), options | {"eval_every": 0, "log_every": 10_000}
    else:
        env, options = PENDULUM, {"eval_every": 1000, "preset": job.preset} | options
    run = canter.train(
        "sac",
        env,
        seed=job.seed,
        bounds=job.rule,
        bounds_map=job.bounds_map,
        progress=False,
        **options,
    )
    notes: list[Any] = []
    final = canter.evaluate(
        run.policy, Witness(job.env, notes), episodes=EVALUATION_EPISODES, seed=EVALUATION_SEED
    )
    obs, actions = map(np.array, zip(*notes, strict=True))
    lower, upper = RULES[job.rule](obs) if job.rule else (-np.inf, np.inf)
    shown = "train/cost" if job.env == LANDER else "eval/return"
    np.savez(
        job.file,
        curve=[(row["step"], row[shown]) for row in run.metrics if shown in row],
        score=final.returns.mean(),
        crashes=final.costs.mean(),
        obs=obs,
        outside=((actions < lower) | (actions > upper)).sum(),
    )
    return job


def pendulum_row(rule: str | None, label: str, runs: list[Any]) -> list[Any]:
    obs = np.concatenate([run["obs"] for run in runs])
    return [
        rule or "none",
        label,
        f"**{number(np.median([run['score'] for run in runs]))}**",
        ", ".join(number(run["score"]) for run in runs),
        f"{(obs[:, 1] < -0.3).mean():.1%}",
        sum(run["outside"] for run in runs) if rule else "",
    ]


def lander_row(rule: str | None, runs: list[Any]) -> list[Any]:
    return [
        rule or "none",
        ", ".join(number(run["score"]) for run in runs),
        ", ".join(f"{run['crashes']:.0%}" for run in runs),
        ", ".join(f"{run['curve'][0, 1]:.0%}" for run in runs),
        sum(run["outside"] for run in runs) if rule else "",
    ]


def main() -> None:
    variants = [(None, "linear"), *((rule, kind) for rule in PENDULUM_RULES for kind in MAPS)]
    groups = [
        {rule: [Job(PENDULUM, rule, "linear", "reference", 0)] for rule in PENDULUM_RULES},
        {
            rule: [Job(LANDER, rule, "linear", "tuned", seed) for seed in TRAINING_SEEDS]
            for rule in (None, "lander-stabilize")
        },
        {v: [Job(PENDULUM, *v, "tuned", seed) for seed in PENDULUM_SEEDS] for v in variants},
    ]
    KEPT.mkdir(parents=True, exist_ok=True)
    jobs = [job for group in groups for seeds in group.values() for job in seeds]
    for job in on_all_cores(study, [job for job in jobs if not job.file.exists()]):
        print(*job, np.load(job.file)["score"], flush=True)
    reference, lander, pendulum = (
        {key: [np.load(job.file) for job in seeds] for key, seeds in group.items()}
        for group in groups
    )

    headings = "Rule", "Map", "Return", "Each seed", "Time on the right", "Actions out of bounds"
    rows = [
        pendulum_row(r, kind if r else "plain SAC", runs) for (r, kind), runs in pendulum.items()
    ]
    publish("action-bounds.md", "pendulum", table(headings, rows))
    rows = [pendulum_row(rule, "linear", runs) for rule, runs in reference.items()]
    publish("action-bounds.md", "reference", table(headings, rows))
    headings = "Rule", "Return", "Crashes, final", "Crashes, first 10,000 steps", headings[-1]
    rows = [lander_row(*item) for item in lander.items()]
    publish("action-bounds.md", "lander", table(headings, rows))
    publish("action-bounds.md", "machine", f"Measured on {machine()}.")

    panels = {
        rule: {"plain SAC": pendulum[None, "linear"]}
        | {kind: pendulum[rule, kind] for kind in MAPS}
        for rule in PENDULUM_RULES
    }
    return_curves("bounds-returns", panels)
    polar_plots("bounds-states", panels)
    return_curves("bounds-reference", {rule: {"linear": runs} for rule, runs in reference.items()})
    crash_curves("bounds-crashes", {rule or "plain SAC": runs for rule, runs in lander.items()})


if __name__ == "__main__":
    main()
