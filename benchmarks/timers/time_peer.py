"""Time one workload in Stable-Baselines3 or SBX. Runs in the peers' own environment.

Usage: python -m timers.time_peer sb3|sbx WORKLOAD SEED THREADS [SHARE_OF_STEPS]
"""

import importlib
import json
import sys
import time

import numpy as np
import torch
from common.workloads import SCORE_EPISODES, SCORE_SEED, WORKLOADS, steady_rate
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


class Marks(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.marks: list[tuple[int, float]] = []

    def _on_rollout_start(self) -> None:
        self.marks.append((self.model.num_timesteps, time.perf_counter()))

    _on_training_end = _on_rollout_start

    def _on_step(self) -> bool:
        return True


def main(library: str, name: str, seed: str, threads: str, share: str = "1") -> None:
    torch.set_num_threads(int(threads))
    workload = WORKLOADS[name]
    package = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[library])
    options = dict(workload.options)
    env = make_vec_env(workload.env, n_envs=options.pop("n_envs"), seed=int(seed))
    networks = {"net_arch": options.pop("net_arch")}
    learner = getattr(package, workload.algo.upper())
    model = learner("MlpPolicy", env, seed=int(seed), policy_kwargs=networks, **options)
    marks = Marks()
    model.learn(int(float(share) * workload.steps), callback=marks)
    finished = time.time()
    scoring = make_vec_env(workload.env, n_envs=SCORE_EPISODES, seed=SCORE_SEED)
    returns, _ = evaluate_policy(model, scoring, SCORE_EPISODES, return_episode_rewards=True)
    result = {
        "rate": steady_rate(marks.marks),
        "score": float(np.mean(returns)),
        "finished": finished,
        "version": package.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
