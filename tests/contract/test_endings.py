"""A time limit bootstraps from the true last observation, and a termination does not."""

from functools import partial

import gymnasium as gym
import jax_tasks
import pytest
import tasks
from contract.cases import every_algorithm, usual_actions
from helpers import those_of, train_small

QUICK_VALUES = {
    "gamma": 0.9,
    "learning_rate": {"kind": "linear", "start": 0.02, "end": 0},
    "ent_coef": 0,
    "epsilon": 1,
    "tau": 0.2,
    "target_update_interval": 4,
    "n_epochs": 8,
    "n_envs": 4,
    "train_freq": 1,
    "return_steps": 2,
    "norm_reward": True,  # values are in the environment's units all the same
}


@every_algorithm()
@pytest.mark.parametrize("collector", ["compiled", "host", "next-step vector"])
def test_values_across_each_kind_of_ending(algo, collector):
    make = partial(tasks.Endings, usual_actions(algo))
    env = {
        "compiled": partial(jax_tasks.Endings, usual_actions(algo)),
        "host": make,
        "next-step vector": lambda: gym.vector.SyncVectorEnv([make] * 4),
    }[collector]
    policy = train_small(algo, env, steps=6000, **those_of(algo, QUICK_VALUES)).policy
    values = {place: policy.value(place) for place in tasks.ENDING_VALUES}
    assert values == pytest.approx(tasks.ENDING_VALUES, abs=0.35)
