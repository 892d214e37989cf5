"""Train with a library's tuned settings until the policy is good. Peers need their environment.

Usage: python -m timers.time_goal canter|sb3|sbx GOAL SEED THREADS
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from common.workloads import GOALS, SCORE_EPISODES, SCORE_SEED, Goal


class Watch:
    """Evaluates between iterations, once a mark is passed, and stops the clock meanwhile."""

    def __init__(self, goal: Goal):
        self.goal, self.paused, self.steps, self.reached = goal, 0.0, 0, False

    def is_reached(self, steps: int, score: Callable[[], float]) -> bool:
        if not self.reached and steps // self.goal.every > self.steps // self.goal.every:
            started = time.time()
            self.finished = started - self.paused
            self.steps, self.reached = steps, bool(score() >= self.goal.score)
            self.paused += time.time() - started
        return self.reached


def in_canter(watch: Watch, seed: int) -> None:
    import canter

    goal = watch.goal

    def go_on(row: dict[str, float], run: canter.Run) -> bool:
        def score() -> float:
            result = canter.evaluate(run.policy, goal.env, episodes=SCORE_EPISODES, seed=SCORE_SEED)
            return result.returns.mean()

        return not watch.is_reached(run.steps, score)

    quiet = {"eval_every": 0, "log_every": goal.every, "progress": False}
    canter.train(goal.algo, goal.env, seed=seed, callback=go_on, **quiet, **goal.canter)


def in_peer(watch: Watch, seed: int, library: str, threads: int) -> None:
    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(threads)
    package = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    goal, options = watch.goal, {name: _scheduled(x) for name, x in watch.goal.zoo.items()}
    # SB3 would set a render mode, in which the lander simulates its exhaust and is far slower.
    copies = partial(make_vec_env, goal.env, env_kwargs={"render_mode": None})
    steps, env = options.pop("steps"), copies(options.pop("n_envs"), seed)
    model = getattr(package, goal.algo.upper())("MlpPolicy", env, seed=seed, **options)

    def score() -> float:
        scoring = copies(SCORE_EPISODES, SCORE_SEED)
        return evaluate_policy(model, scoring, SCORE_EPISODES)[0]

    class Stop(BaseCallback):
        def _on_rollout_start(self) -> None:
            watch.is_reached(model.num_timesteps, score)

        _on_training_end = _on_rollout_start

        def _on_step(self) -> bool:
            return not watch.reached

    model.learn(steps, callback=Stop())


def _scheduled(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return lambda remaining: remaining * float(value.removeprefix("lin_"))


def main(library: str, name: str, seed: str, threads: str) -> None:
    watch = Watch(GOALS[name])
    if library == "canter":
        in_canter(watch, int(seed))
    else:
        in_peer(watch, int(seed), library, int(threads))
    print(json.dumps({key: getattr(watch, key) for key in ("steps", "reached", "finished")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
