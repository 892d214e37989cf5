import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter.core.agent import Priorities, Replayed
from canter.core.experience import Obs, Step
from canter.core.schedule import Clock, constant
from canter.data.priorities import SumTree
from canter.data.replay import Replay
from canter.maths.returns import n_step

KEY, CLOCK = jax.random.key(0), Clock(0, 0)
PROPORTIONAL = Priorities(1.0, constant(1.0))


def row(reward, ending=None, next_obs=0.0, alive=None):
    """One step of two copies. The second copy pays 1000 and never ends."""

    def pair(own, other):
        return jnp.array([[own, other]])

    terminated, truncated = (pair(ending == kind, False) for kind in ("terminated", "truncated"))
    rewards, alive = pair(float(reward), 1000.0), None if alive is None else pair(alive, True)
    obs, after = Obs(rewards, alive=alive), Obs(pair(float(next_obs), 1000.0))
    last = terminated | truncated
    return Step(obs, pair(0, 0), rewards, 2 * rewards, after, terminated, truncated, last)


def filled(rows, capacity=8, length=3, batch=1, priorities=None):
    replay = Replay(Replayed(capacity, batch, length, priorities), horizon=1, n_envs=2)
    state = replay.empty(rows[0])
    for one in rows:
        state = replay.add(state, one)
    return replay, state


def folded(replay, state, start):
    return n_step(replay.window(state, jnp.array([start]), jnp.ones(1)), gamma=0.5)


def target(batch):
    return (batch.reward + batch.discount * batch.next_obs.value).item()  # V(s) = s


@pytest.mark.parametrize("earlier", range(5))  # moves the window across the end of the ring
@pytest.mark.parametrize(("ending", "expected"), [("truncated", 4), ("terminated", 2)])
def test_an_n_step_return_stops_at_the_episodes_end(earlier, ending, expected):
    replay, state = filled([row(7)] * earlier + [row(1), row(2, ending, 8), row(100, None, 50)])
    batch = folded(replay, state, 2 * earlier % 8)
    assert (target(batch), batch.cost) == (expected, 4)


@pytest.mark.parametrize("earlier", range(5))
def test_an_n_step_return_stops_at_the_newest_step(earlier):
    replay, state = filled([row(7)] * earlier + [row(1), row(2, None, 8)])
    assert target(folded(replay, state, 2 * earlier % 8)) == 4


def test_a_whole_n_step_return():
    replay, state = filled([row(1), row(2), row(4, None, 8), row(100)])
    assert target(folded(replay, state, 0)) == 4


def test_a_cut_keeps_a_restarted_episode_apart():
    replay, state = filled([row(1), row(2, None, 8)])
    assert target(folded(replay, replay.add(replay.cut(state), row(100)), 0)) == 4


@pytest.mark.parametrize("priorities", [None, PROPORTIONAL])
def test_only_real_steps_are_drawn(priorities):
    rows = [row(1, alive=True), row(2, alive=False), row(3, alive=True)]
    replay, state = filled(rows, capacity=100, batch=20_000, priorities=priorities)
    start, _ = replay.sample(state, KEY, CLOCK)
    assert np.bincount(start) / 20_000 == pytest.approx([0.2, 0.2, 0, 0.2, 0.2, 0.2], abs=0.015)
    assert 2 not in start


def test_priorities_weights_and_a_new_step():
    replay, state = filled([row(0)], length=1, batch=10_000, priorities=PROPORTIONAL)
    state = replay.reprioritize(state, jnp.array([0, 1]), jnp.array([1.0, 4.0]))
    start, window = replay.sample(state, KEY, CLOCK)
    assert np.bincount(start) / 10_000 == pytest.approx([0.2, 0.8], abs=0.015)
    assert (window.weight == jnp.where(start == 0, 1, 0.25)).all()
    assert replay.add(state, row(0)).tree.mass(jnp.arange(5)).tolist() == [1, 4, 4, 4, 0]


@jax.jit
def draws(index, mass):
    return SumTree.empty(2000).set(index, mass).draw(KEY, 20_000)


@given(
    st.lists(st.integers(0, 1999), min_size=4, max_size=4, unique=True),
    st.lists(st.sampled_from([0, 1e-6, 1, 3, 1e6]), min_size=4, max_size=4).filter(any),
)
def test_the_tree_draws_in_proportion_to_mass(index, mass):
    expected = np.zeros(2000)
    expected[index] = np.array(mass) / sum(mass)
    found = np.bincount(draws(jnp.array(index), jnp.array(mass, float)), minlength=2000) / 20_000
    assert np.abs(found - expected).max() < 0.015
    assert not found[expected == 0].any()
