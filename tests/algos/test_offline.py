"""What tells each offline algorithm from its parent, which is run on the same data."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, SETTLING, START, linear, window, zeroed
from gymnasium import spaces
from logs import bandit

import canter
from canter.algos import BC, CQL, EDAC
from canter.algos.control.learner import q_values
from canter.algos.control.sac import SoftActorCritic
from canter.algos.control.td3 import TwinDelayed
from canter.algos.offline.source import Offline
from canter.algos.value.qrdqn import QuantileLearner
from canter.core.experience import Obs
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.returns import n_step

slow = pytest.mark.slow
EVEN = np.linspace(-1, 1, 1001)
ZERO = Obs(jnp.zeros(1, int))


def on_data(rule, kind):
    """An online algorithm's rule of learning, with a data set as its source."""

    class Parent(Offline, rule):
        about: ClassVar = canter.agent.About("parent", "own", "", (kind,), needs=("data",))

    return Parent


def fit(algo, data, **options):
    options = {"steps": 2000, "net_arch": (32, 32), "batch_size": 64} | options
    return canter.train(
        algo, data=data, learning_rate=SETTLING, validation=0, progress=False, **options
    ).policy


def best(algo, data, **options):
    return np.ravel(fit(algo, data, **options).act(0))[0]


def test_bc_follows_the_labels_whatever_they_pay():
    labels = (np.arange(1000) % 10 < 3).astype(int)
    for smoothing, expected in [(0, [0.7, 0.3]), (0.5, [0.6, 0.4])]:
        policy = fit("bc", bandit(labels, 100 * labels, action_space=2), label_smoothing=smoothing)
        chances = jax.nn.softmax(policy._weights.model.actor(ZERO.value)[0])
        assert chances == pytest.approx(expected, abs=0.02)


@slow
@pytest.mark.parametrize(("regression", "expected"), [("squared", 0.2), ("absolute", 0)])
def test_bc_fits_the_mean_or_the_median(regression, expected):
    data = bandit(np.tile([0, 0, 0, 0.8], 100), np.zeros(400))
    assert best("bc", data, regression=regression) == pytest.approx(expected, abs=0.03)


def test_bc_explores_with_epsilon_by_steps_and_with_noise_by_updates():
    fading = {"kind": "linear", "start": 0.2, "end": 0, "decay": 100}
    algo, many = BC(net_arch=(), epsilon=fading, action_noise=fading), Obs(jnp.zeros(9000, int))

    def actions(spec, clock):
        return algo.act(zeroed(algo, spec).model, None, many, KEY, clock, explore=True).action

    choice = Spec(spaces.Discrete(1), spaces.Discrete(2))
    for clock, other_choice, spread in [(Clock(100, 0), 0, 0.2), (Clock(0, 100), 0.1, 0)]:
        assert actions(choice, clock).mean() == pytest.approx(other_choice, abs=0.01)
        assert actions(LINE, clock).std() == pytest.approx(spread, abs=0.01)


@slow
@pytest.mark.parametrize(
    ("algo", "options", "size"),
    [("bc", {}, 0), ("vae_bc", {}, 0.8), ("ibc", {}, 0.8), ("ibc", {"sampler": "langevin"}, 0.8)],
)
def test_two_modes_are_kept_where_bc_takes_their_mean(algo, options, size):
    policy = fit(algo, bandit(np.tile([-0.8, 0.8], 200), np.zeros(400)), **options)
    assert abs(policy.act(0)[0]) == pytest.approx(size, abs=0.1)
    if size and not options:
        explored = np.ravel([policy.act(0, explore=True) for _ in range(300)])
        assert [(explored < -0.6).mean(), (explored > 0.6).mean()] == pytest.approx(
            [0.5] * 2, abs=0.15
        )


@slow
@pytest.mark.parametrize(
    ("algo", "scale", "expected"),
    [("td3_bc", 1, 0.239), ("td3_bc", 100, 0.239), (on_data(TwinDelayed, "continuous"), 1, 1)],
)
def test_td3_bc_balances_value_and_data_in_any_unit_of_reward(algo, scale, expected):
    data = bandit(EVEN, scale * (EVEN + 5))
    assert best(algo, data, steps=4000, batch_size=256) == pytest.approx(expected, abs=0.04)


NARROW = bandit(EVEN / 5, EVEN / 5)


@slow
def test_cql_and_bcq_stay_near_the_data_where_their_parents_leave_it():
    policy = fit("cql", NARROW)
    q = q_values(policy._weights.model.critics, ZERO, jnp.array([[[0.9]], [[0.1]]]))
    assert (q[:, 0] < q[:, 1]).all()
    assert abs(policy.act(0)[0]) < 0.25
    assert 0.03 < best("bcq", NARROW) < 0.25
    assert best(on_data(SoftActorCritic, "continuous"), NARROW) > 0.6
    assert best(on_data(TwinDelayed, "continuous"), NARROW) > 0.6


def test_the_gap_of_cql_is_the_log_of_the_integral_less_the_value_of_the_data():
    algo = CQL(net_arch=(), conservative_weight=3, n_action_samples=4000)
    state, batch = zeroed(algo), n_step(window(jnp.full((4, 1), 0.5)), 0.9)
    critics = tuple(linear(critic, 7, slopes=1) for critic in state.model.critics)
    q = q_values(critics, batch.obs, batch.action)
    penalty, _ = algo.critic_penalty(state, batch, KEY, critics, q)
    assert penalty == pytest.approx(2 * 3 * (np.log(2 * np.sinh(1)) - 0.5), abs=0.1)


@pytest.mark.parametrize(("target_gap", "change"), [(5, -1), (-5, 1)])
def test_cql_tunes_its_weight_towards_the_target_gap(target_gap, change):
    algo = CQL(net_arch=(), conservative_weight=1, target_gap=target_gap, learning_rate=0.1)
    update = jax.jit(algo.update)(zeroed(algo), window(jnp.zeros((4, 1))), KEY, START)
    assert update.state.multiplier.log_weight == pytest.approx(0.1 * change, abs=1e-4)


@slow
def test_discrete_cql_keeps_to_a_bad_action_where_qrdqn_prefers_the_unseen():
    data = bandit(np.zeros(100, int), -np.ones(100), action_space=2)
    assert best("discrete_cql", data, net_arch=()) == 0
    assert best(on_data(QuantileLearner, "discrete"), data, net_arch=()) == 1


@slow
def test_bcq_gives_each_row_the_value_of_its_own_next_state():
    data = canter.Dataset.from_arrays(
        np.tile([0, 2, 1, 3], 250),
        EVEN[1:],
        np.tile([0, 0, 0, 1], 250),
        terminated=np.tile([0, 1], 500),
    )
    policy = fit("bcq", data, gamma=0.9, tau=0.1)
    assert [policy.value(0), policy.value(1)] == pytest.approx([0, 0.9], abs=0.05)


@pytest.mark.parametrize(("slopes", "cosines"), [(np.ones((3, 3)), 3), (np.eye(3), 0)])
def test_the_penalty_of_edac_on_linear_critics(slopes, cosines):
    algo = EDAC(net_arch=(), n_critics=3, diversity_weight=2)
    state = zeroed(algo, Spec(spaces.Discrete(1), spaces.Box(-1, 1, (3,))))
    critics = tuple(linear(c, slopes=s) for c, s in zip(state.model.critics, slopes, strict=True))
    penalty, _ = algo.critic_penalty(
        state, n_step(window(jnp.zeros((4, 3))), 0.9), KEY, critics, None
    )
    assert penalty == pytest.approx(cosines, abs=1e-5)


def test_with_one_action_dimension_a_flat_critic_gets_no_push_from_edac():
    algo = EDAC(net_arch=(), n_critics=2)
    state = zeroed(algo, Spec(spaces.Discrete(1), spaces.Box(-1, 1, (1,))))
    pairs = zip(state.model.critics, ([1e-7], [1.0]), strict=True)
    critics = tuple(linear(critic, slopes=slopes) for critic, slopes in pairs)
    batch = n_step(window(jnp.zeros((4, 1))), 0.9)
    grads = jax.grad(lambda c: algo.critic_penalty(state, batch, KEY, c, None)[0])(critics)
    assert not any(leaf.any() for leaf in jax.tree.leaves(grads))


@slow
def test_edac_drives_the_slopes_apart_where_sac_n_lets_them_agree():
    actions = np.random.default_rng(0).uniform(-0.2, 0.2, (500, 2))
    data, options = (
        bandit(actions, actions.sum(1)),
        {"steps": 500, "n_critics": 3, "net_arch": (16,)},
    )
    runs = (
        canter.train("edac", data=data, diversity_weight=weight, learning_rate=0.01, **options)
        for weight in (1, 0)
    )
    apart, together = (run.metrics[-1]["critic/cosine"] for run in runs)
    assert apart < 0.2 < 0.8 < together


@slow
@pytest.mark.parametrize(("expectile", "value"), [(0.5, 0.5), (0.9, 0.9)])
def test_iql_values_a_state_at_an_expectile_and_clones_the_better_action(expectile, value):
    data = bandit(np.tile([-0.5, 0.5], 200), np.tile([0, 1], 200))
    policy = fit("iql", data, expectile=expectile, advantage_temperature=1, tau=0.1)
    assert policy.value(0) == pytest.approx(value, abs=0.03)
    assert policy.act(0)[0] == pytest.approx(0.5 * np.tanh(0.5), abs=0.03)  # bc gives 0


@slow
def test_crr_weighs_each_action_by_its_advantage():
    data = bandit(EVEN, EVEN)  # on which bc gives 0
    mean_under_exp = 1 / np.tanh(1) - 1
    assert best("crr", data, advantage_temperature=1) == pytest.approx(mean_under_exp, abs=0.04)
    assert best("crr", data, weighting="binary") > 0.7
