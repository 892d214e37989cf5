"""Parking-v0: stop a car on a spot. An action is a choice, with an argument for two of the three.

The choices are to speed up (by the first argument), to turn (by the second), and to brake. The
state, which is also the observation, is how far the spot lies ahead and to the left, and the speed.
After the task of Fan et al. 2019. The dynamics take NumPy or JAX arrays.
"""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from canter.core.arrays import AnyArray, namespace

EPISODE_STEPS = 50
SPEED_UP, TURN, BRAKE = range(3)
THRUST, BRAKING, TOP_SPEED, SHARPEST_TURN = 0.1, 0.1, 0.2, np.pi / 2
SPOT, NEAREST, FURTHEST, ARENA = 0.15, 0.5, 1.5, 2.5  # distances from the spot's centre
STEP_PRICE = 0.01

_HIGH = np.array([ARENA + TOP_SPEED, ARENA + TOP_SPEED, TOP_SPEED], np.float32)


def start(draws: AnyArray) -> AnyArray:
    """Start at rest, from two uniform numbers."""
    xp = namespace(draws)
    distance, bearing = NEAREST + (FURTHEST - NEAREST) * draws[0], 2 * np.pi * draws[1]
    return distance * xp.stack([xp.cos(bearing), xp.sin(bearing), 0 * bearing])


def move(state: AnyArray, choice: AnyArray, arguments: AnyArray) -> tuple[AnyArray, ...]:
    """Return the next state, the reward, and whether the car has parked or left the arena."""
    xp, (ahead, left, speed) = namespace(state), state
    push = xp.where(choice == SPEED_UP, THRUST * arguments[0], -BRAKING * (choice == BRAKE))
    speed = xp.clip(speed + push, 0, TOP_SPEED)
    angle = xp.where(choice == TURN, SHARPEST_TURN * arguments[1], 0)
    cos, sin = xp.cos(angle), xp.sin(angle)
    after = xp.stack([cos * ahead + sin * left - speed, cos * left - sin * ahead, speed])
    distance = xp.hypot(after[0], after[1])
    parked, lost = (distance < SPOT) & (speed == 0), distance > ARENA
    return after, xp.hypot(ahead, left) - distance - STEP_PRICE + parked - lost, parked | lost


class Parking(gym.Env):
    metadata: ClassVar = {"render_modes": []}  # type: ignore[misc]

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-_HIGH, _HIGH)
        arguments = gym.spaces.Box(np.array([0, -1], np.float32), 1)
        self.action_space = gym.spaces.Tuple([gym.spaces.Discrete(3), arguments])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = start(self.np_random.random(2))
        return self.state.astype(np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.state, reward, over = move(self.state, action[0], np.asarray(action[1], float))
        return self.state.astype(np.float32), float(reward), bool(over), False, {}
