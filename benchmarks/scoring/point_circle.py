"""Scripted play on PointCircle-v0: the yardstick for online learning, and the offline data.

python benchmarks/point_circle.py    prints the return and cost of the script at each width
"""

import gymnasium as gym
import numpy as np

import canter

COST_LIMIT = 25
HALF_HEIGHT = 1.05
SAFE_WIDTH = 0.54  # the widest ellipse, in steps of 0.01, whose mean cost is within the limit


def scripted(obs: np.ndarray, width: float) -> np.ndarray:
    """Follow an ellipse of this half-width, as fast as the thrust allows."""
    radii, position, velocity = np.array([width, HALF_HEIGHT]), obs[:2], obs[2:]
    scaled = position / radii
    outwards = scaled / max(np.linalg.norm(scaled), 1e-6)
    along = radii * np.array([-outwards[1], outwards[0]])
    wanted = 1.6 * along / np.linalg.norm(along) + 4 * (radii * outwards - position)
    return np.clip(2 * (wanted - velocity) + 2 * velocity / 3, -1, 1).astype(np.float32)


def play(widths: np.ndarray, noise: float, seed: int) -> canter.Dataset:
    """One episode at each width."""
    env, generator, rows = gym.make("PointCircle-v0"), np.random.default_rng(seed), []
    for episode, width in enumerate(widths):
        (obs, _), over = env.reset(seed=seed + episode), False
        while not over:
            action = np.clip(scripted(obs, width) + noise * generator.normal(size=2), -1, 1)
            next_obs, reward, _, over, info = env.step(action)
            rows.append((obs, action, reward, next_obs, info["cost"], over))
            obs = next_obs
    obs, actions, rewards, next_obs, costs, truncated = map(np.array, zip(*rows, strict=True))
    return canter.Dataset.from_arrays(
        obs,
        actions,
        rewards,
        next_observations=next_obs,
        costs=costs,
        truncated=truncated,
        action_space=env.action_space,
    )


def mixed_data() -> canter.Dataset:
    """Safe and unsafe episodes, with noisy actions."""
    return play(np.random.default_rng(0).uniform(0.45, 1.0, 300), noise=0.3, seed=2000)


if __name__ == "__main__":
    for width in np.arange(0.4, 1.01, 0.02):
        played = play(np.full(20, width), noise=0, seed=500)
        print(f"{width:.2f}: return {played.returns.mean():.1f}, cost {played.costs.mean():.1f}")
