"""A bound or a mask reaches the part of the action that the user means, with its present value."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from helpers import train_small

import canter
from canter.system.files import read_arrays, read_header, write_arrays
from canter.testing.jax_tasks import Drift
from canter.testing.tasks import Task

PEDAL = spaces.Box(0, 1, (1,))
PEDALS = spaces.Dict([("throttle", PEDAL), ("brake", PEDAL)])
LEVERS = spaces.Dict([("gear", spaces.Discrete(3)), ("door", spaces.Discrete(2))])


class Car(Task):
    def __init__(self, actions=PEDALS):
        super().__init__(actions)
        self.taken = []

    def move(self, action):
        self.taken.append([np.ravel(action[name])[0] for name in self.action_space])
        return super().move(action)


class Locked(Car):
    """Only the last gear and the first door are legal."""

    def __init__(self, mask=(0, 0, 1, 1, 0)):
        super().__init__(LEVERS)
        self.mask = mask

    def info(self):
        return {"action_mask": self.mask}


def by_position(obs):
    return jnp.zeros((len(obs), 2)), jnp.tile(jnp.array([0.1, 1]), (len(obs), 1))


def by_name(obs):
    return {}, {"throttle": np.full((len(obs), 1), 0.1)}


@pytest.mark.slow
@pytest.mark.parametrize("rule", [by_position, by_name])
def test_a_bound_caps_the_part_that_it_names_or_that_the_space_has_there(rule, tmp_path):
    train_small("ppo", car := Car(), n_envs=1, bounds=rule, out=tmp_path)
    policy = canter.load(tmp_path, bounds=rule)
    canter.record(policy, car, episodes=5, explore=True)
    throttle, brake = np.max(car.taken, axis=0)
    assert throttle <= 0.1 < 0.5 < brake


@pytest.mark.parametrize(
    "mask",
    [
        np.array([0, 0, 1, 1, 0]),
        (np.array([0, 0, 1]), np.array([1, 0])),
        {"door": np.array([1, 0]), "gear": np.array([0, 0, 1])},
    ],
)
def test_a_mask_goes_by_name_or_by_the_spaces_own_order(mask):
    policy = train_small("ppo", car := Locked(mask), n_envs=1).policy
    assert np.unique(car.taken, axis=0).tolist() == [[2, 0]]
    assert policy.act(np.zeros(2, "f4"), mask=mask, explore=True) == {"gear": 2, "door": 0}
    arrays = canter.record(policy, Locked(mask), episodes=1).arrays()
    assert arrays["masks"][0].tolist() == [0, 0, 1, 1, 0]
    again = canter.Dataset.from_arrays(**arrays, action_space=LEVERS)
    assert again.arrays()["masks"][0].tolist() == [0, 0, 1, 1, 0]


def test_a_policy_of_format_1_keeps_its_sorted_order_and_says_so(tmp_path):
    train_small("ppo", Car, bounds=by_position).policy.save(path := tmp_path / "old")
    header = read_header(path, "policy")
    del header["spec"]["order_known"]
    header["spec"]["action_space"]["spaces"].sort(key=json.dumps)
    write_arrays(path, "policy", header, read_arrays(path, "policy"))
    with pytest.warns(UserWarning, match="by position in the order"):
        canter.record(canter.load(path, bounds=by_position), car := Car(), episodes=5, explore=True)
    throttle, brake = np.max(car.taken, axis=0)
    assert brake <= 0.1 < 0.5 < throttle


class Paying(Drift):
    """Pays 1 for each action above 0.1."""

    def __init__(self):
        super().__init__("continuous")

    def step(self, state, action, key):
        return super().step(state, action, key)._replace(reward=1.0 * (action[0] > 0.1))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["host", "compiled"])
@pytest.mark.parametrize("holder", [float, lambda x: jnp.full(300, x)], ids=["number", "array"])
def test_a_limit_that_is_lowered_holds_from_then_on(backend, holder):
    limit = {"torque": holder(3.0)}

    def rule(obs):
        lower = jnp.full((len(obs), 2), -jnp.inf)
        return lower, (-lower).at[:, 0].set(jnp.max(limit["torque"]))

    def lower(row, run):
        limit["torque"] = holder(0.1)

    options = {"n_envs": 1, "n_steps": 32, "log_every": 32, "steps": 96, "backend": backend}
    run = train_small("ppo", Paying, bounds=rule, callback=lower, **options)
    assert (run.metrics[0]["train/return"] > 0, run.metrics[2]["train/return"]) == (True, 0)
    for cap in (0.1, -0.9):
        limit["torque"] = holder(cap)
        assert run.policy.act(np.zeros(2, "f4"))[0] <= cap
