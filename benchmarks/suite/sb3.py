"""Train and score one Stable-Baselines3 agent on a task, and print the result as JSON."""

import json
import sys

import gymnasium as gym
import stable_baselines3
import torch
from gymnasium.wrappers import FlattenObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from suite.tasks import TASKS, play


def score(algo: str, name: str, seed: int, steps: int, normalized: bool) -> dict[str, float]:
    torch.set_num_threads(1)
    # These two and the fused Adam below save time, and change nothing but rounding.
    torch.set_flush_denormal(True)
    torch.distributions.Distribution.set_default_validate_args(False)
    task = TASKS[name]
    space = task.make().observation_space
    # SB3 would make it one-hot itself, but its replay fails on a Discrete under VecNormalize.
    one_hot = normalized and isinstance(space, gym.spaces.Discrete)
    env = DummyVecEnv([lambda: FlattenObservation(task.make()) if one_hot else task.make()])
    if normalized:
        env = VecNormalize(env, norm_obs=env.observation_space.dtype.kind == "f")
    model = getattr(stable_baselines3, algo.upper())("MlpPolicy", env, seed=seed, device="cpu")
    for part in model.policy.modules():
        for group in getattr(getattr(part, "optimizer", None), "param_groups", ()):
            group["fused"] = True
    model.learn(steps)

    def act(obs, info):
        obs = gym.spaces.flatten(space, obs) if one_hot else obs
        return model.predict(env.normalize_obs(obs) if normalized else obs, deterministic=True)[0]

    return play(task, act)


if __name__ == "__main__":
    print(json.dumps(score(*json.loads(sys.argv[1]))))
