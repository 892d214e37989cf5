"""Process control: fire a kiln along a curve. A step is far shorter than the kiln takes to heat."""

import gymnasium as gym
import numpy as np

SECONDS, STEPS, STEPS_A_RAMP = 15.0, 240, 60
LARGEST_POWER, AMBIENT = 400e3, 20.0  # in watts and °C
HEAT_CAPACITY, LOSS, LOSS_WHEN_OPEN = 1.2e6, 300.0, 420.0  # in J/K and W/K
STEEPEST_RAMP = 0.05  # in K a second


class Kiln(gym.Env):
    """It shows the temperature, the curve's value and slope, and whether the damper is open."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gym.spaces.Box(0, LARGEST_POWER, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.uniform(500, 800)
        self.temperature = self.wanted + self.np_random.uniform(-60, 60)
        self.steps, self.is_open = 0, False
        self._next_ramp()
        return self._observe(), {}

    def step(self, action):
        power = float(action[0])
        surplus = power - _lost(self.temperature, self.is_open)
        self.temperature += SECONDS * surplus / HEAT_CAPACITY
        self.temperature += self.np_random.normal(0, 0.5)
        self.wanted += SECONDS * self.ramp
        self.is_open ^= self.np_random.random() < (0.1 if self.is_open else 0.02)
        self.steps += 1
        if self.steps % STEPS_A_RAMP == 0:
            self._next_ramp()
        spoiled, gas = 0.2 * abs(self.temperature - self.wanted), 0.06 * power * SECONDS / 3.6e6
        return self._observe(), -spoiled - gas, False, self.steps == STEPS, {}

    def _next_ramp(self):
        self.ramp = self.np_random.uniform(-STEEPEST_RAMP, STEEPEST_RAMP)

    def _observe(self):
        return np.array([self.temperature, self.wanted, self.ramp, self.is_open], np.float64)


def _lost(temperature, is_open):
    return (LOSS_WHEN_OPEN if is_open else LOSS) * (temperature - AMBIENT)


def script(obs, info):
    """Feed-forward from the losses and the ramp, and proportional control of the temperature."""
    temperature, wanted, ramp, is_open = obs
    rise = ramp + 0.5 * (wanted - temperature) / SECONDS
    power = _lost(temperature, is_open) + HEAT_CAPACITY * rise
    return np.clip([power], 0, LARGEST_POWER).astype(np.float32)
