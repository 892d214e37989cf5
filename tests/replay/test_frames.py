"""Replay holds each frame once, and gives back exactly the images that it was given."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from canter.core.algorithm import Priorities, Replayed
from canter.core.experience import Obs, Step
from canter.core.schedule import Clock, constant
from canter.replay.buffer import ReplayBuffer
from canter.replay.frame_store import Layout

COPIES, HORIZON, STACK = 2, 3, 4
STACKED = (Layout(0, STACK, -3),)


def as_steps(obs, next_obs, last):
    """The reward is the step's number."""
    number = np.arange(last.size, dtype=np.float32).reshape(last.shape)
    return Step(
        Obs(obs), np.zeros(last.shape, "i4"), number, number, Obs(next_obs), last, last, last
    )


def played(time, ending_chance, honest=True):
    generator = np.random.default_rng(0)

    def frames(count):
        return generator.integers(256, size=(COPIES, count, 2, 2), dtype=np.uint8)

    rows, obs = [], frames(1).repeat(STACK, 1)
    for _ in range(time):
        after = np.hstack([obs[:, 1:], frames(1)]) if honest else frames(STACK)
        last = generator.random(COPIES) < ending_chance
        rows.append((obs, after, last))
        obs = np.where(last[:, None, None, None], frames(1).repeat(STACK, 1), after)
    return as_steps(*map(np.stack, zip(*rows, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize("priorities", [None, Priorities(1.0, constant(1.0))])
@pytest.mark.parametrize(
    ("ending_chance", "honest", "fewest_held"), [(0.03, True, 240), (1, True, 120), (0, False, 60)]
)
def test_images_come_back_as_they_went_in(priorities, ending_chance, honest, fewest_held):
    """Where frames are used up faster than planned, old steps go early and none is spoiled."""
    request, steps = Replayed(240, 3000, 2, priorities), played(450, ending_chance, honest)
    replay = ReplayBuffer((request,), HORIZON, COPIES, STACKED)
    add, sample = jax.jit(replay.add), jax.jit(replay.sample, static_argnums=1)
    state = replay.empty(jax.tree.map(lambda x: x[:HORIZON], steps))
    for start in range(0, 450, HORIZON):
        state = add(state, jax.tree.map(lambda x: x[start : start + HORIZON], steps))  # noqa: B023
        _, window = jax.device_get(sample(state, request, jax.random.key(start), Clock(0, 0)))
        number = window.steps.reward[window.valid].astype(int)
        for part in "obs", "next_obs":
            given = getattr(steps, part).value.reshape(-1, STACK, 2, 2)[number]
            assert np.array_equal(getattr(window.steps, part).value[window.valid], given)
    assert number.max() == 899
    assert len(set(number)) >= fewest_held


def test_a_million_atari_steps_take_under_8_gb():
    stacks = jnp.zeros((HORIZON, COPIES, STACK, 84, 84), jnp.uint8)
    request = Replayed(1_000_000, 32, 3, Priorities(0.5, constant(1.0)))
    rollout = as_steps(stacks, stacks, np.zeros((HORIZON, COPIES), bool))
    shapes = jax.eval_shape(ReplayBuffer((request,), HORIZON, COPIES, STACKED).empty, rollout)
    assert 7.056e9 < sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(shapes)) < 8e9
