"""Scripts for Gymnasium's tasks, and the tasks that come from other packages."""

import gymnasium as gym
import numpy as np


def balance_pole(obs, info):
    return int(np.dot([0.1, 0.5, 10, 2], obs) > 0)


def swing_acrobot(obs, info):
    """Push with the elbow's swing, and against the shoulder's."""
    return 2 if obs[5] - 2 * obs[4] > 0 else 0


def rock_car(obs, info):
    return 2 if obs[1] > 0 else 0


def rock_car_gently(obs, info):
    return np.array([0.6 if obs[1] > 0 else -0.6], np.float32)


def swing_pendulum(obs, info):
    """Pump in energy until it is near the top, and then hold it there."""
    cos, sin, speed = obs
    energy = speed**2 / 30 + cos - 1
    torque = -10 * np.arctan2(sin, cos) - 2 * speed if cos > 0.85 else -20 * energy * speed
    return np.clip([torque], -2, 2).astype(np.float32)


def land(obs, info):
    from gymnasium.envs.box2d.lunar_lander import LunarLander, heuristic

    return heuristic(LunarLander(), obs)


def room():
    """MiniGrid's empty room, seen as a 7 × 7 × 3 array of codes, with a reward only at the goal."""
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gym.make("MiniGrid-Empty-Random-6x6-v0"))


def walk_to_goal(obs, info):
    """The agent is at (3, 6) of its view. It goes on while the goal is ahead, and else turns."""
    left, right, forward, goal = 0, 1, 2, 8
    for across, ahead in np.argwhere(obs[..., 0] == goal):
        return forward if ahead < 6 else left if across < 3 else right
    return right


def cards():
    """POPGym's game of guessing whether the next card is higher."""
    from popgym.envs.higher_lower import HigherLowerEasy

    return HigherLowerEasy()


def guess_card(obs, info):
    return int(obs > 6)


def motor():
    """gym-electric-motor's series DC motor, whose current must follow a reference."""
    import gym_electric_motor

    env = gym_electric_motor.make("Cont-CC-SeriesDc-v0", visualization=(), disable_env_checker=True)
    return gym.wrappers.TimeLimit(gym.wrappers.FlattenObservation(env), 200)


def control_current(obs, info):
    current, reference = obs[2], obs[5]
    return np.clip([30 * (reference - current) + reference], -1, 1).astype(np.float32)
