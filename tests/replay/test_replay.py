import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter.core.algorithm import Demonstrations, Priorities, Recent, Replayed
from canter.core.experience import Obs, Step
from canter.core.schedule import Clock, constant
from canter.maths.returns import n_step
from canter.replay.buffer import ReplayBuffer
from canter.replay.priorities import PriorityState, SampledIndices
from canter.replay.sum_tree import SumTree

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


def filled(rows, capacity=8, length=3, batch=1, priorities=None, **more):
    replay = ReplayBuffer(
        (Replayed(capacity, batch, length, priorities, **more),), horizon=1, n_envs=2
    )
    state = replay.empty(rows[0])
    for one in rows:
        state = replay.add(state, one)
    return replay, state


def sampled(replay, state):
    drawn, window = replay.sample(state, replay.requests[0], KEY, CLOCK)
    return drawn.start, window


def folded(replay, state, start):
    return n_step(replay.window(state, replay.requests[0], jnp.array([start])), gamma=0.5)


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
    assert target(folded(replay, replay.add(replay.cut(state, np.ones(1, bool)), row(100)), 0)) == 4


@pytest.mark.parametrize("priorities", [None, PROPORTIONAL])
def test_only_real_steps_are_drawn(priorities):
    rows = [row(1, alive=True), row(2, alive=False), row(3, alive=True)]
    replay, state = filled(rows, capacity=100, batch=20_000, priorities=priorities)
    start, _ = sampled(replay, state)
    assert np.bincount(start) / 20_000 == pytest.approx([0.2, 0.2, 0, 0.2, 0.2, 0.2], abs=0.015)
    assert 2 not in start


def test_priorities_weights_and_a_new_step():
    replay, state = filled([row(0)], length=1, batch=10_000, priorities=PROPORTIONAL)
    errors = SampledIndices(jnp.array([0, 1])), jnp.array([1.0, 4.0])
    state = state.with_priorities(state.priority_state.updated(replay.requests[0], *errors))
    start, window = sampled(replay, state)
    assert np.bincount(start) / 10_000 == pytest.approx([0.2, 0.8], abs=0.015)
    assert (window.weight == jnp.where(start == 0, 1, 0.25)).all()
    assert replay.add(state, row(0)).tree.levels[0][0, :5].tolist() == [1, 4, 4, 4, 0]


def test_the_exponent_flattens_priorities():
    request = Replayed(2, 10_000, priorities=Priorities(0.5, constant(1.0)))
    priority_state = PriorityState.empty(2, 0).updated(
        request, SampledIndices(jnp.arange(2)), jnp.array([1.0, 4.0])
    )
    drawn, weight = priority_state.draw(request, KEY, CLOCK)
    assert drawn.start.mean() == pytest.approx(2 / 3, abs=0.015)
    assert (weight == jnp.where(drawn.start == 0, 1, 0.5)).all()


@pytest.mark.parametrize(("share", "expected"), [(0.25, 0.25), (1 / 256, 1 / 256), (None, 0.6)])
def test_the_share_of_demonstrations(share, expected):
    """Without a fixed share, a demonstration's error of 1 and bonus of 2 meet an own error of 2."""
    request = Replayed(2, 4000, 1, PROPORTIONAL, demonstrations=Demonstrations(share, 2.0))
    both = SampledIndices(jnp.zeros(2, int), jnp.zeros(2, int), jnp.array([True, False]))
    priority_state = PriorityState.empty(2, 1).updated(request, both, jnp.array([1.0, 2.0]))
    drawn, _ = priority_state.draw(request, KEY, CLOCK)
    assert drawn.demonstrated.mean() == pytest.approx(expected, abs=0.04 * expected**0.5)


@pytest.mark.parametrize("priorities", [None, PROPORTIONAL])
@pytest.mark.parametrize("count", [3, 4, 7, 10])
def test_sequences_cross_episodes_but_never_the_newest_step(priorities, count):
    rows = [row(t, "terminated" if t % 2 else None) for t in range(count)]
    _, window = sampled(*filled(rows, batch=500, priorities=priorities, across_episodes=True))
    times = np.array(window.steps.reward)[:, window.steps.reward[0] < 1000]
    assert window.valid.all()
    assert (np.diff(times, axis=0) == 1).all()
    assert set(times[0]) == set(range(max(count - 4, 0), count - 2))


def test_recent_rollouts_come_in_order_with_the_unwritten_as_padding():
    replay = ReplayBuffer((Recent(3),), horizon=1, n_envs=2)
    state = replay.add(replay.empty(row(0)), row(1))
    assert replay.recent(state, 3).obs.alive[:, 0].tolist() == [False, False, True]
    for t in 2, 3, 4:
        state = replay.add(state, row(t))
    assert replay.recent(state, 3).reward[:, 0].tolist() == [2, 3, 4]


@pytest.mark.slow
def test_a_tree_of_a_million_stays_right_through_many_changes():
    size, generator = 1_000_000, np.random.default_rng(0)
    change, tree = jax.jit(SumTree.set), SumTree.empty(size)
    for scale in 1e6, 1:  # a running sum would keep the rounding errors of the large ones
        masses = scale * generator.random(size) * np.repeat([1, 0, 2, 1], size // 4)
        for part in np.split(generator.permutation(size), 20):
            tree = change(tree, part, masses[part])
    assert len(tree.levels) == 4
    assert tree.total == pytest.approx(masses.sum(), rel=1e-5)
    drawn = np.array(tree.draw(KEY, 100_000)[0])
    assert np.bincount(drawn // 250_000) / 100_000 == pytest.approx([0.25, 0, 0.5, 0.25], abs=0.005)
    assert masses[drawn].min() > 0
    assert masses[drawn].mean() == pytest.approx((masses**2).sum() / masses.sum(), rel=0.01)


@jax.jit
def draws(index, mass):
    return SumTree.empty(2000).set(index, mass).draw(KEY, 20_000)[0]


@pytest.mark.slow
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
