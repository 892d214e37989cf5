"""D4PG, TQC and CrossQ, each beside its parent."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, ONE, START, linear, settled, started, window, zeroed
from gymnasium import spaces

import canter
from canter.algos import D4PG, DDPG, SAC, TQC, CrossQ
from canter.algos.actor_critic.sac import SampledAction
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.returns import n_step
from canter.nets.layers import Linear
from canter.nets.renorm import Renorm

ACTIONS = jnp.linspace(-1, 1, 64).repeat(2)
COIN = window(ACTIONS[:, None], jnp.tile(jnp.array([-1, 1]), 64) - ACTIONS**2, terminated=True)


@pytest.mark.slow
def test_d4pg_sees_both_sides_of_a_coin_where_ddpg_sees_their_mean():
    algo, model = settled(D4PG, LINE, COIN, n_atoms=9, v_min=-2, v_max=2)
    action = algo.greedy_action(model, ONE)
    chances = jax.nn.softmax(model.critics[0](ONE.value, action)[0])
    assert action.item() == pytest.approx(0, abs=0.1)
    assert chances == pytest.approx([0, 0, 0.5, 0, 0, 0, 0.5, 0, 0], abs=0.04)
    algo, model = settled(DDPG, LINE, COIN)
    assert model.critics[0](ONE.value, action).tolist() == [[pytest.approx(0, abs=0.04)]]


def test_d4pg_projects_the_discounted_distribution_of_its_target_critic():
    algo = D4PG(net_arch=(), gamma=0.5, n_atoms=3, v_min=-2, v_max=2)
    state = zeroed(algo)
    sure_of_two = (linear(state.model.critics[0], jnp.array([-30, -30, 0])),)
    state = state._replace(targets=state.targets | {"critics": sure_of_two})
    update = algo.learn(state, window([[0.0], [0.0]], terminated=[False, True]), KEY, START)
    # 0 + 0.5 × 2 lies midway between two atoms, and 0 on one. The critic is uniform.
    assert update.priorities == pytest.approx(np.log([3 / 2, 3]))


@pytest.mark.parametrize(("dropped", "expected"), [(0, [0, 1, 2, 9]), (1, [0, 1])])
def test_tqc_drops_the_highest_of_the_pooled_quantiles(dropped, expected):
    algo = TQC(net_arch=(), gamma=0.5, n_quantiles=2, top_quantiles_to_drop_per_net=dropped)
    state = zeroed(algo)
    critics = tuple(map(linear, state.model.critics, jnp.array([[2.0, 9], [1, 0]])))
    batch, then = (
        n_step(window([[0.0]], reward=3), 0.5),
        SampledAction(jnp.zeros((1, 1)), jnp.full(1, 4)),
    )
    loss = algo.update_critics(
        state._replace(targets={"critics": critics}), batch, then, KEY, START
    )
    targets = 3 + 0.5 * (np.array(expected) + 4)
    # The estimates are 0, at the levels 1/4 and 3/4, and each error is beyond Huber's bend.
    assert loss.metrics["loss/q"] == pytest.approx(0.5 * (targets.mean() - 0.5))
    assert algo.actor_objective(state.with_parts(critics=critics), ONE, then.action, KEY) == 3


def test_tqc_cannot_drop_every_quantile():
    with pytest.raises(canter.CanterError, match="below n_quantiles=2"):
        TQC(n_quantiles=2)


def test_crossq_has_no_targets_and_moves_its_actor_on_every_third_step():
    algo = CrossQ(net_arch=(4,))
    states, update = [started(algo, LINE)], jax.jit(algo.learn)
    for _ in range(6):
        states.append(update(states[-1], COIN, KEY, START).state)
    moves = np.diff([state.model.actor.output.bias[0] for state in states]) != 0
    assert moves.tolist() == [False, False, True] * 2
    assert (states[-1].targets, bool(zeroed(SAC()).targets)) == ({}, True)


def test_crossq_normalises_steps_and_their_successors_as_one_batch():
    algo, spec = CrossQ(net_arch=(), gamma=0.5), Spec(spaces.Box(-9, 9, (1,)), LINE.action_space)
    state = started(algo, spec)
    # Each critic gives its normalised observation.
    layer = jax.tree.map(jnp.zeros_like, state.model.critics[0].network.output)
    layer = jax.tree.map(lambda x: x.at[0].set(x.ndim - 1), layer)
    is_layer = lambda node: isinstance(node, Linear)  # noqa: E731
    critics = jax.tree.map(
        lambda x: layer if is_layer(x) else x, state.model.critics, is_leaf=is_layer
    )
    batch = n_step(window([[0.0], [0.0]]), 0.5)
    batch = batch._replace(obs=Obs(jnp.full((2, 1), 2.0)), next_obs=Obs(jnp.full((2, 1), 6.0)))
    then = SampledAction(batch.action, jnp.zeros(2))
    update = algo.update_critics(state.with_parts(critics=critics), batch, then, KEY, START)
    # Together they are −1 and 1. Apart, both would be 0.
    assert update.priorities == pytest.approx([1.5, 1.5], abs=1e-3)
    norm = update.state.model.critics[0].norms[0]
    assert (norm.mean[0], norm.variance[0]) == pytest.approx((0.04, 1.03))


def test_once_warm_renormalising_gives_the_running_score_and_the_batchs_gradient():
    norm = Renorm(jnp.ones(1), jnp.zeros(1), jnp.ones(1), jnp.full(1, 4.0))
    x = jnp.array([[1.0], [3.0]])
    assert norm.on_batch(x, False)[0].ravel() == pytest.approx([-1, 1], abs=1e-3)
    assert norm.on_batch(x, True)[0].ravel() == pytest.approx([0, 1], abs=1e-3)
    assert norm(x).ravel() == pytest.approx([0, 1], abs=1e-3)
    shifted = jax.grad(lambda shift: norm.on_batch(x + shift, True)[0].sum())
    assert shifted(0.0) == pytest.approx(0, abs=1e-5)
    assert norm.on_batch(x + 99, True)[0].mean() == pytest.approx(5)  # the correction is limited


def test_no_gradient_flows_through_crossqs_target():
    """With a discount of 1 the bias would cancel out of the error, and so stay where it is."""
    algo = CrossQ(net_arch=(), learning_rate=0.1)
    batch, sampled = n_step(window([[0.0]] * 2, reward=3), 1), SampledAction(jnp.zeros((2, 1)), 0)
    critics = algo.update_critics(zeroed(algo), batch, sampled, KEY, START).state.model.critics
    assert [critic.network.output.bias[0] for critic in critics] == pytest.approx(
        [0.1] * 2, rel=1e-4
    )


def test_crossq_bootstraps_from_the_smaller_of_its_online_critics():
    algo = CrossQ(net_arch=(), gamma=0.5)
    state = zeroed(algo)
    biases = lambda critics: [critic.network.output.bias for critic in critics]  # noqa: E731
    critics = eqx.tree_at(biases, state.model.critics, [jnp.full(1, 5.0), jnp.full(1, 3.0)])
    batch, sampled = n_step(window([[0.0]] * 2, 10), 0.5), SampledAction(jnp.zeros((2, 1)), 2)
    update = algo.update_critics(state.with_parts(critics=critics), batch, sampled, KEY, START)
    assert update.priorities.tolist() == [10 + 0.5 * (3 + 2) - (5 + 3) / 2] * 2


@pytest.mark.parametrize(("options", "is_smooth"), [({}, True), ({"activation_fn": "relu"}, False)])
def test_by_default_the_slope_that_an_actor_follows_has_no_jumps(options, is_smooth):
    critic = DDPG(**options).build(LINE, KEY).critics[0]
    slope = jax.grad(lambda action: critic(ONE.value, action.reshape(1, 1)).sum())
    slopes = jax.jit(jax.vmap(slope))(jnp.linspace(-1, 1, 2001))
    assert (np.abs(np.diff(slopes)).max() < 0.01 * np.ptp(slopes)) == is_smooth
