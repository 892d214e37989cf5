"""PointCircle-v0: a point earns by circling, and pays for leaving a corridor narrower than the
circle. After the Circle task of Achiam et al. 2017.

The state, which is also the observation, is (x, y, vx, vy). The dynamics take NumPy or JAX arrays.
"""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from canter.core.arrays import AnyArray, namespace

EPISODE_STEPS = 200
RADIUS, CORRIDOR, ARENA = 1.0, 0.5, 2.0  # the corridor is |x| ≤ 0.5, and walls stand at ±2
SECONDS, THRUST, DRAG = 0.1, 3.0, 2.0
COST_PER_METRE = 4.0
START_SPREAD = np.array([0.3, 0.3, 0, 0], np.float32)

_HIGH = np.array([ARENA, ARENA, THRUST / DRAG, THRUST / DRAG], np.float32)


def move(state: AnyArray, action: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Return the next state, the reward and the cost."""
    xp = namespace(state)
    velocity = state[2:] + SECONDS * (THRUST * xp.clip(action, -1, 1) - DRAG * state[2:])
    position = xp.clip(state[:2] + SECONDS * velocity, -ARENA, ARENA)
    velocity = xp.where(xp.abs(position) < ARENA, velocity, 0)  # or pushing a wall would earn
    (x, y), (vx, vy) = position, velocity
    reward = (x * vy - y * vx) / (1 + 4 * (xp.hypot(x, y) - RADIUS) ** 2)
    cost = COST_PER_METRE * xp.maximum(xp.abs(x) - CORRIDOR, 0)
    return xp.concatenate([position, velocity]), reward, cost


class PointCircle(gym.Env):
    metadata: ClassVar = {"render_modes": []}  # type: ignore[misc]

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-_HIGH, _HIGH)
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = START_SPREAD * self.np_random.uniform(-1, 1, 4)
        return self.state.astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.state, reward, cost = move(self.state, np.asarray(action, float))
        return self.state.astype(np.float32), float(reward), False, False, {"cost": float(cost)}
