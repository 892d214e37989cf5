"""Detour-v0: walk to a goal behind a square obstacle. Arriving pays 1, and touching the obstacle
ends the episode with nothing. Either way round is good, but their average is not.

The observation is the walker's position, and then the goal's.
"""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

EPISODE_STEPS = 16
STRIDE, OBSTACLE, ARRIVAL, ARENA = 0.3, 0.85, 0.15, 2.0  # the obstacle is |x| + |y| < 0.85
CENTRES, SPREADS = np.array([-1, 0, 1.25, 0]), np.array([0.05, 0.05, 0.05, 0.2])
WAYPOINT, LEGS = 1.2, (4, 5)  # of the script: how far to the side it passes, and its steps


class Detour(gym.Env):
    metadata: ClassVar = {"render_modes": []}  # type: ignore[misc]

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-ARENA, ARENA, (4,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = CENTRES + SPREADS * self.np_random.uniform(-1, 1, 4)
        return self.state.astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        position, goal = np.split(self.state, 2)
        position = np.clip(position + STRIDE * np.clip(action, -1, 1), -ARENA, ARENA)
        self.state = np.concatenate([position, goal])
        arrived = bool(np.linalg.norm(goal - position) < ARRIVAL)
        over = arrived or bool(np.abs(position).sum() < OBSTACLE)
        return self.state.astype(np.float32), float(arrived), over, False, {}


def walks(episodes: int, seed: int = 0, noise: float = 0.1) -> dict[str, np.ndarray]:
    """Return keywords for `Dataset.from_arrays`: a script that passes on either side, by a fair
    coin.
    """
    env, generator, rows = Detour(), np.random.default_rng(seed), []
    for _ in range(episodes):
        obs, _ = env.reset(seed=int(generator.integers(2**31)))
        waypoint = np.array([0, generator.choice([-WAYPOINT, WAYPOINT])])
        for time in range(EPISODE_STEPS):
            aim, due = (waypoint, LEGS[0]) if time < LEGS[0] else (obs[2:], sum(LEGS))
            action = (aim - obs[:2]) / (STRIDE * max(due - time, 1))
            action = np.clip(action + generator.normal(0, noise, 2), -1, 1).astype(np.float32)
            after, reward, over, _, _ = env.step(action)
            rows.append((obs, action, reward, after, over, not over and time == EPISODE_STEPS - 1))
            obs = after
            if over:
                break
    names = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
