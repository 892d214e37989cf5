"""A Gymnasium environment with a cost and hard bounds: check it, train on it, and deploy."""

import gymnasium as gym
import numpy as np
import onnxruntime

import canter


class Kiln(gym.Env):
    """Heat pays, but every step above 90 degrees wears the lining."""

    observation_space = gym.spaces.Box(0, 150, (1,))  # the temperature
    action_space = gym.spaces.Box(0, 10, (1,))  # the power

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.degrees, self.time = self.np_random.uniform(20, 60), 0
        return np.float32([self.degrees]), {}

    def step(self, action):
        self.degrees += 1.2 * float(action[0]) - 0.1 * (self.degrees - 20)
        self.time += 1
        info = {"cost": float(self.degrees > 90)}
        return np.float32([self.degrees]), self.degrees / 100, False, self.time == 50, info


def safe_power(obs):
    """From a batch of observations to (lower, upper): the hotter it is, the less power it gets."""
    upper = ((120 - obs) / 3).clip(0, 10)
    return 0 * upper, upper


if __name__ == "__main__":
    print(canter.check(Kiln, bounds=safe_power))

    run = canter.train(
        "ppo_lag",
        Kiln,
        steps=150_000,
        bounds=safe_power,
        cost_limit=10,
        out="runs/kiln",
        overwrite=True,
    )
    print(canter.evaluate(run.policy, Kiln, episodes=100))

    run.policy.export("kiln.onnx")
    model = onnxruntime.InferenceSession("kiln.onnx")
    print(
        "Power at 20, 85 and 120 degrees:",
        model.run(["action"], {"obs": np.float32([[20], [85], [120]])})[0].ravel(),
    )
