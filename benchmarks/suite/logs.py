"""Logs for the algorithms that learn from data."""

import numpy as np

import canter
from suite.tasks import Task

STEPS, SEED = 20_000, 100


def logged(task: Task, most_noise: float = 0.8) -> canter.Dataset:
    """The script's play. In each episode, up to `most_noise` of its actions are random."""
    env, luck, rows = task.make(), np.random.default_rng(SEED), []
    env.action_space.seed(SEED)
    while len(rows) < STEPS:
        (obs, info), over = env.reset(seed=SEED + len(rows)), False
        noise = luck.uniform(0, most_noise)
        while not over:
            action = env.action_space.sample() if luck.random() < noise else task.script(obs, info)
            following, reward, terminated, truncated, info = env.step(action)
            rows.append(
                (obs, action, reward, following, terminated, truncated, info.get("cost", 0))
            )
            obs, over = following, terminated or truncated
    observations, actions, rewards, *rest, costs = map(np.array, zip(*rows, strict=True))
    return canter.Dataset.from_arrays(
        observations,
        actions,
        rewards,
        **dict(zip(("next_observations", "terminated", "truncated"), rest, strict=True)),
        costs=None if task.cost_limit is None else costs,
        action_space=env.action_space,
        action_scale="env",
    )
