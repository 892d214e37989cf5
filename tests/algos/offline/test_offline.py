"""What tells each offline algorithm from its parent, which is run on the same data."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, SETTLING, START, linear, window, zeroed
from gymnasium import spaces
from logs import bandit

import canter
from canter.algos import (
    BC,
    BCQ,
    CCRR,
    CQL,
    CRR,
    EDAC,
    IBC,
    IQL,
    QRDQN,
    SAC,
    TD3,
    TD3BC,
    VAEBC,
    BCQLag,
    BCSafe,
    COptiDICE,
)
from canter.algos.actor_critic.critics import q_values
from canter.algos.common.offline import OfflineForm
from canter.core.algorithm import Logged, Phase
from canter.core.experience import Obs, Survey
from canter.core.schedule import Clock, ScheduledAmount
from canter.core.spec import Spec
from canter.maths.returns import n_step

slow = pytest.mark.slow
EVEN = np.linspace(-1, 1, 1001)
ZERO = Obs(jnp.zeros(1, int))


def on_data(online):
    """An online algorithm's update, with a data set as its source."""

    class Parent(OfflineForm):
        about: ClassVar = replace(online.about, name="parent", needs=("data",))
        online_class: ClassVar = online
        learning_rate: ScheduledAmount = 0

        def phases(self):
            *others, learning = self.online.phases()
            return *others, Phase("learn", learning.update, Logged(self.batch_size))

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
        chances = jax.nn.softmax(policy.batched.weights.model.actor(ZERO.value)[0])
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
    [("td3_bc", 1, 0.239), ("td3_bc", 100, 0.239), (on_data(TD3), 1, 1)],
)
def test_td3_bc_balances_value_and_data_in_any_unit_of_reward(algo, scale, expected):
    data = bandit(EVEN, scale * (EVEN + 5))
    assert best(algo, data, steps=4000, batch_size=256) == pytest.approx(expected, abs=0.04)


NARROW = bandit(EVEN / 5, EVEN / 5)


@slow
def test_cql_and_bcq_stay_near_the_data_where_their_parents_leave_it():
    policy = fit("cql", NARROW)
    q = q_values(policy.batched.weights.model.critics, ZERO, jnp.array([[[0.9]], [[0.1]]]))
    assert (q[:, 0] < q[:, 1]).all()
    assert abs(policy.act(0)[0]) < 0.25
    assert 0.03 < best("bcq", NARROW) < 0.25
    assert best(on_data(SAC), NARROW) > 0.6
    assert best(on_data(TD3), NARROW) > 0.6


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
    assert best(on_data(QRDQN), data, net_arch=()) == 1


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


def with_flat_critics(state, online, target):
    critics = state.model.critics
    targets = state.targets | {"critics": tuple(map(linear, critics, target))}
    return state.with_parts(critics=tuple(map(linear, critics, online)))._replace(targets=targets)


def test_iql_fits_an_expectile_weighs_by_advantage_and_bootstraps_from_the_state_value():
    algo = IQL(net_arch=(), gamma=0.5, expectile=0.9, advantage_temperature=2, learning_rate=0)
    state = with_flat_critics(zeroed(algo), online=(0, 0), target=(6, 7))
    state = state.with_parts(state_value=linear(state.model.state_value, 4))
    _, metrics, td_errors = algo.update(state, window([[0.0]], reward=1), KEY, START)
    assert td_errors.item() == 1 + 0.5 * 4
    assert (metrics["loss/value"], metrics["policy/weight"]) == pytest.approx((0.9 * 2**2, np.e))


@pytest.mark.parametrize(("multiplier", "advantage"), [(None, 0.5), (3, 0.5 - 3 * 0.5)])
def test_crr_weighs_an_action_against_the_policys_own_and_c_crr_counts_its_cost(
    multiplier, advantage
):
    options = {"net_arch": (), "advantage_temperature": 2, "learning_rate": 0}
    algo = (
        CCRR(cost_limit=1, multiplier_init=multiplier, **options) if multiplier else CRR(**options)
    )
    state = zeroed(algo)
    critics, costs = (tuple(linear(q, 7, slopes=1) for q in own) for own in state.model[2:])
    state = state.with_parts(critics=critics, cost_critics=costs, log_std=jnp.full(1, -20.0))
    metrics = algo.update(state, window([[0.5]]), KEY, START).metrics
    assert metrics["policy/weight"] == pytest.approx(np.exp(advantage / 2))


def test_td3_bc_divides_the_value_by_its_size_and_adds_the_distance_to_the_data():
    algo = TD3BC(net_arch=(), q_weight=2.5, policy_delay=1, learning_rate=0)
    state = with_flat_critics(zeroed(algo), online=(40, 0), target=(0, 0))
    metrics = algo.update(state, window([[0.5]]), KEY, START).metrics
    assert metrics["loss/policy"] == pytest.approx(-2.5 + 0.5**2)


def test_bcq_bootstraps_from_a_mix_of_its_critics_and_perturbs_only_so_far():
    algo = BCQ(net_arch=(), gamma=0.5, min_q_weight=0.75, max_perturbation=0.05)
    state = with_flat_critics(zeroed(algo), online=(0, 0), target=(4, 8))
    assert jax.jit(algo.update)(state, window([[0.0]]), KEY, START).priorities.item() == 0.5 * 5
    eager = state.model._replace(perturbation=linear(state.model.perturbation, 99))
    assert algo.greedy_action(eager, ZERO).item() == pytest.approx(0.05)


@pytest.mark.parametrize(("multiplier", "side"), [(0.5, 1), (2, -1)])
def test_bcq_lag_picks_the_candidate_of_the_best_value_less_cost(multiplier, side):
    algo = BCQLag(net_arch=(), cost_limit=1)
    model = zeroed(algo).model
    rising = tuple(linear(critic, slopes=1) for critic in model.critics)
    vae = model.vae._replace(decoder=linear(model.vae.decoder, slopes=1))
    model = model._replace(vae=vae, critics=rising, cost_critics=rising, cost_weight=multiplier)
    assert side * algo.greedy_action(model, ZERO).item() > 0.2


def test_bc_safe_asks_only_for_the_episodes_within_the_limit():
    assert [algo.phases()[0].data.within_limit for algo in (BCSafe(), BC())] == [True, False]


def test_coptidice_weighs_a_step_by_its_reward_less_its_cost():
    algo = COptiDICE(net_arch=(), cost_limit=1, multiplier_init=2, divergence_weight=0.5)
    survey = Survey(window([[0.0]], reward=3, cost=1), ZERO, 1.0)
    metrics = jax.jit(algo.update)(zeroed(algo), survey, KEY, START).metrics
    assert metrics["policy/weight"] == pytest.approx(1 + (3 - 2 * 1) / 0.5)


def test_ibc_tells_the_logged_action_from_its_counter_examples():
    algo = IBC(net_arch=(), n_action_samples=999)
    state = zeroed(algo)
    state = state.with_parts(energy=linear(state.model.energy, slopes=1))
    loss = algo.update(state, window([[-1.0]]), KEY, START).metrics["loss/policy"]
    assert loss == pytest.approx(np.log(1000 * np.sinh(1)) - 1, abs=0.05)


def test_vae_bc_adds_the_kl_of_its_posterior_to_the_error_of_its_reconstruction():
    algo = VAEBC(net_arch=(), kl_weight=0.1, learning_rate=0.1)
    state = zeroed(algo)
    vae = state.model.vae._replace(encoder=linear(state.model.vae.encoder, jnp.array([1, 1, 0, 0])))
    update = algo.update(state.with_parts(vae=vae), window([[0.5]]), KEY, START)
    assert update.metrics == pytest.approx({"loss/reconstruction": 0.25, "loss/kl": 0.5})
    assert update.state.model.vae.encoder.output.bias[:2] == pytest.approx([0.9] * 2, rel=1e-4)
