"""c51, rainbow, iqn and fqf."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, fitted, tabular, window
from gymnasium import spaces

from canter.algos import C51, FQF, IQN, Rainbow
from canter.algos.value.fqf import Fractions, wasserstein_gradient
from canter.algos.value.iqn import distort
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.losses import categorical_projection
from canter.maths.returns import n_step

BANDIT, HERE = Spec(spaces.Discrete(1), spaces.Discrete(2)), Obs(jnp.zeros(1, int))
FIVE_ATOMS = {"n_atoms": 5, "v_min": -2, "v_max": 2}


def payouts(rewards, actions=0):
    actions = jnp.broadcast_to(jnp.asarray(actions), len(rewards))
    return window(actions[:, None], jnp.asarray(rewards), terminated=True)


@pytest.mark.parametrize(
    ("point", "expected"), [(0.5, [0, 0, 0.5, 0.5, 0]), (1, [0, 0, 0, 1, 0]), (-7, [1, 0, 0, 0, 0])]
)
def test_the_projection(point, expected):
    masses = categorical_projection(jnp.array([[point]]), jnp.ones((1, 1)), jnp.linspace(-2, 2, 5))
    assert masses[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("kind", [C51, Rainbow])
def test_a_coin_has_half_of_its_mass_on_each_side_and_none_at_its_mean(kind):
    algo = kind(net_arch=(16,), **FIVE_ATOMS)
    model = fitted(algo, BANDIT, payouts([-1, 1]), 1500)
    masses = jax.nn.softmax(algo.logits(model, HERE)[0, :, 0])
    assert masses.tolist() == pytest.approx([0, 0.5, 0, 0.5, 0], abs=0.03)


@pytest.mark.parametrize(("double_q", "atom"), [(False, 2), (True, 1)])
def test_which_network_picks_the_next_action(double_q, atom):
    """In state 1, the target is sure of 0 and 1. The online network is sure of 1 and 0."""
    algo = C51(net_arch=(), gamma=1, n_atoms=3, v_min=-1, v_max=1, double_q=double_q)
    here = np.log([0.5, 0.5, 0.3, 0.3, 0.2, 0.2])
    model, target = (
        tabular(algo, [here, later]) for later in ([0, 0, 0, 50, 50, 0], [0, 0, 50, 0, 0, 50])
    )
    divergence = algo.loss(model, target, window([[0]], next_obs=1), KEY).priorities
    assert divergence == pytest.approx(-here[2 * atom])


@pytest.mark.slow
@pytest.mark.parametrize("net_arch", [(16,), ()])
def test_rainbow_explores_by_noise_alone_and_learns_its_scales(net_arch):
    algo = Rainbow(net_arch=net_arch, learning_starts=0, **FIVE_ATOMS)
    model, obs = algo.build(BANDIT, KEY), Obs(jnp.zeros(200, int))
    silent = replace(model, noise_scales=jax.tree.map(jnp.zeros_like, model.noise_scales))

    def actions(model, explore):
        return set(algo.act(model, None, obs, KEY, START, explore=explore).action.ravel().tolist())

    assert actions(model, True) == {0, 1}
    assert actions(silent, True) == actions(model, False) != {0, 1}
    grads = jax.grad(lambda own: algo.loss(own, model, payouts([1]), KEY).terms["loss/q"])(model)
    assert all(scales.any() for scales in jax.tree.leaves(grads.noise_scales))


@pytest.mark.parametrize(
    ("risk", "eta", "expected"),
    [
        ("neutral", 0.25, 0.5),
        ("cvar", 0.25, 0.125),
        ("wang", -1.0, 0.158655),
        ("cpw", 0.5, 0.353553),
        ("pow", 1.0, 0.707107),
        ("pow", -1.0, 0.292893),
    ],
)
def test_each_measure_of_risk_at_the_median(risk, eta, expected):
    assert distort(jnp.array(0.5), risk, eta) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_iqn_gives_a_quantile_at_any_level():
    algo = IQN(net_arch=(32,), n_quantiles=16)
    model = fitted(algo, BANDIT, payouts(np.linspace(0, 100, 64)), 2500)
    levels = jnp.array([[0.13, 0.37, 0.5, 0.81]])
    found = model.quantiles(HERE, levels)[0, :, 0]
    assert found.tolist() == pytest.approx([13, 37, 50, 81], abs=3)


def test_iqn_takes_a_good_bet_unless_it_shuns_risk():
    algo = IQN(net_arch=(32,))
    model = fitted(algo, BANDIT, payouts([0, 0, 30, -10] * 4, [0, 0, 1, 1] * 4), 1500)
    cautious = IQN(**dict(algo) | {"risk": "cvar"})
    assert (algo.greedy_choice(model, HERE), cautious.greedy_choice(model, HERE)) == (1, 0)
    assert cautious.q_values(model, HERE)[0].tolist() == pytest.approx([0, -10], abs=1)
    assert algo.value(model, None, HERE) == pytest.approx(10, abs=1.5)


@pytest.mark.parametrize(("edge", "slope"), [(0.5, -0.125), (0.6076, 0)])
def test_the_slope_of_a_fraction_under_a_square(edge, slope):
    fractions = Fractions(jnp.array([edge, 1 - edge]))
    found = wasserstein_gradient(fractions.inner_edges**2, fractions.midpoints**2)
    assert found == pytest.approx(slope, abs=1e-4)


def test_fqf_weighs_each_quantile_by_its_width():
    algo = FQF(net_arch=(8,), n_quantiles=2)
    bias = lambda model: model.proposal.bias  # noqa: E731
    model = eqx.tree_at(bias, algo.build(BANDIT, KEY), jnp.log(jnp.array([0.9, 0.1])))
    z = model.quantiles(HERE, jnp.array([[0.45, 0.95]]))[0]
    assert np.allclose(algo.q_values(model, HERE)[0], 0.9 * z[0] + 0.1 * z[1], atol=1e-5)
    assert not np.allclose(algo.q_values(model, HERE)[0], z.mean(0), atol=1e-3)


def test_fqf_weighs_each_target_by_the_width_of_its_interval():
    algo = FQF(net_arch=(8,), n_quantiles=2, gamma=1, huber_delta=1e-5)
    bias = lambda model: model.proposal.bias  # noqa: E731
    target = eqx.tree_at(bias, algo.build(BANDIT, KEY), jnp.log(jnp.array([0.9, 0.1])))
    model = jax.tree.map(jnp.zeros_like, target)
    y = target.quantiles(HERE, jnp.array([[0.45, 0.95]]))[0, :, algo.greedy_choice(target, HERE)[0]]
    loss, _ = algo.td_loss(model, target, n_step(window([[0]]), 1), KEY)
    # At the levels 1/4 and 3/4, the two pinball losses add up to the absolute error.
    assert loss.item() / 1e-5 == pytest.approx(np.abs(y).dot([0.9, 0.1]), rel=1e-3)


def test_fqf_narrows_its_intervals_where_the_quantiles_rise_steeply():
    algo = FQF(net_arch=(32,), n_quantiles=2, fraction_learning_rate=1e-4)
    model = fitted(algo, BANDIT, payouts(100 * np.linspace(0, 1, 64) ** 4), 2500)
    assert model.fractions(HERE).inner_edges > 0.55


def test_rainbow_has_double_q_dueling_three_step_returns_and_priorities():
    """Each atom has a state value and two advantages, and there is no noise."""
    algo = Rainbow(net_arch=(), gamma=1, n_atoms=2, v_min=0, v_max=1, noise_init=0)
    here = [np.log(0.8), 1, -1, np.log(0.2), 1, -1]
    online, target = ([here, [0, 0, 0, 0, lead, -lead]] for lead in (50, -50))
    losses = algo.loss(tabular(algo, online), tabular(algo, target), window([[0]], next_obs=1), KEY)
    # The online network picks action 0, for which the target network is sure of the lower atom.
    assert losses.priorities == pytest.approx(-np.log(0.8))
    request = algo.phases()[1].data
    assert (request.length, request.priorities.alpha) == (3, 0.5)


def test_iqn_weighs_each_error_by_its_own_level():
    algo = IQN(net_arch=(), n_quantiles=3, huber_delta=1)
    model = jax.tree.map(jnp.zeros_like, algo.build(BANDIT, KEY))
    levels = jax.random.uniform(KEY, (2, 1, 3))[0]
    loss = algo.loss(model, model, payouts([3.0]), KEY).terms["loss/q"]
    assert loss == pytest.approx(2.5 * levels.sum().item(), rel=1e-5)
