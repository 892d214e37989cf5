"""A critic that sees what only the simulator knows. The deployed actor does without it."""

import gymnasium as gym
import numpy as np

import canter


def noisy_pendulum():
    """Its sensors are noisy, and the key "truth" holds what they measure."""
    env = gym.make("Pendulum-v1")
    space = gym.spaces.Dict(
        sensors=gym.spaces.Box(-np.inf, np.inf, (3,)), truth=env.observation_space
    )

    def observe(truth):
        return {"sensors": np.float32(truth + env.np_random.normal(0, 0.1, 3)), "truth": truth}

    return gym.wrappers.TransformObservation(env, observe, space)


if __name__ == "__main__":
    options = {"net_arch": [64, 64], "batch_size": 128, "gamma": 0.98, "tau": 0.02}
    run = canter.train("sac", noisy_pendulum, steps=10_000, critic_only=["truth"], **options)
    print(canter.evaluate(run.policy, noisy_pendulum, episodes=20))
    print("Torque from the sensors alone:", run.policy.act({"sensors": [1.0, 0.1, 0.0]}))
