"""Value decomposition."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, SETTLING
from games import TwoStep, non_monotonic
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import MADQN, QMIX, QTRAN, VDN, WQMIX, CollaQ
from canter.algos.common.team import team_obs
from canter.algos.registry import find
from canter.core.experience import Obs, Step, Window
from canter.core.team import TeamSpec
from canter.nets.multi_agent.team import TeamObs

POINT = spaces.Box(-1, 1, (3,))
SPEC = TeamSpec.of(dict.fromkeys("ab", (POINT, spaces.Discrete(2))), POINT)
EXPLORING = {"epsilon": 1, "learning_rate": SETTLING, "buffer_size": 8192, "train_freq": 1}


def shown(key=KEY, alive=(True, True)):
    value, world = jnp.split(jax.random.normal(key, (1, 3, 3)), [2], axis=1)
    return Obs(value, alive=jnp.array([alive]), world=world[:, 0])


def seen(algo, model, obs):
    return algo.step(model, algo.begin(model).cells, team_obs(obs))[1]


def window(algo, model, rewards, obs=None, next_obs=None, action=(0, 0)):
    """One sequence that does not end. Each of `rewards` is paid to both agents."""
    obs, no = obs or shown(), jnp.zeros((1, 2), bool)
    action = jnp.array([action])[..., None]
    step = Step(
        obs, action, 0.0 * no, 0.0 * no, next_obs or obs, no, no, no[:, 0], algo.begin(model).cells
    )
    steps = jax.tree.map(lambda x: jnp.stack([x] * len(rewards)), step)
    steps = steps._replace(reward=steps.reward + jnp.array(rewards)[:, None, None])
    return Window(steps, ~steps.last, jnp.ones(1))


def constant(network, outputs):
    zeroed = jax.tree.map(jnp.zeros_like, network)
    return eqx.tree_at(lambda net: net.output.bias, zeroed, jnp.array(outputs, float))


def trained(algo, env, **options):
    sizes = {"n_envs": 4, "batch_size": 64, "net_arch": (32,), "mixer_width": 16, "steps": 12_000}
    sizes = {name: x for name, x in sizes.items() if name in {*find(algo).model_fields, "steps"}}
    policy = train_small(algo, env, **sizes | EXPLORING | options).policy
    return policy, canter.evaluate(policy, env, episodes=1).returns[0]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "earned"), [("qmix", 8), ("vdn", 7)])
def test_the_two_step_game(algo, earned):
    assert trained(algo, TwoStep)[1] == earned


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "options", "earned"),
    [
        ("qmix", {}, 0),
        ("wqmix", {"weighting": "optimistic", "low_weight": 0.01}, 6),
        ("wqmix", {"weighting": "central", "low_weight": 0.01}, 6),
        ("qtran", {}, 6),
    ],
)
def test_the_non_monotonic_game(algo, options, earned):
    env = non_monotonic(6)
    policy, found = trained(algo, env, **options)
    assert found == earned
    if algo != "qmix":  # the unrestricted value has the whole table
        algo, model = policy.batched.algo, jax.tree.map(jnp.asarray, policy.batched.weights.model)
        now = seen(algo, model, Obs(jnp.zeros((9, 2), int), alive=jnp.ones((9, 2), bool)))
        table = algo.bootstrap_q(model, now, jnp.indices((3, 3)).reshape(2, 9).T).reshape(3, 3)
        np.testing.assert_allclose(
            table * policy.batched.weights.normalizer.reward_scale, env.payoff, atol=0.2
        )


def test_qmixs_mixer_never_falls_as_a_utility_rises():
    algo, (first, second) = QMIX(), jax.random.split(KEY)
    model = algo.build(SPEC, KEY)
    view = TeamObs(None, jnp.ones((500, 2), bool), 5 * jax.random.normal(first, (500, 3)))
    slopes = jax.grad(lambda q: algo.mix(model, q, view).sum())(jax.random.normal(second, (500, 2)))
    assert slopes.min() >= 0
    assert slopes.std() > 0.1  # unlike a sum's


@pytest.mark.parametrize(
    ("next_obs", "target"),
    [
        ({}, 200),
        ({"mask": jnp.array([[[True, False], [True, True]]])}, 101),
        ({"alive": jnp.array([[False, True]])}, 100),
        ({"alive": jnp.array([[False, False]])}, 0),
    ],
)
def test_a_target_counts_only_legal_actions_of_living_agents(next_obs, target):
    algo = VDN(gamma=0.9)
    model = algo.build(SPEC, KEY)
    model = replace(model, q=constant(model.q, [1, 100]))
    batch = window(algo, model, [2.0], next_obs=shown()._replace(**next_obs))
    assert algo.loss(model, model, batch, KEY).priorities[0] == pytest.approx(0.9 * target)


@pytest.mark.parametrize(("double_q", "next_q"), [(True, 3), (False, 7)])
def test_the_target_networks_value_the_next_actions(double_q, next_q):
    algo = VDN(gamma=0.5, double_q=double_q)
    model = algo.build(SPEC, KEY)
    model, target = (replace(model, q=constant(model.q, q)) for q in ([0, 100], [7, 3]))
    errors = algo.loss(model, target, window(algo, model, [0.0]), KEY).priorities
    assert errors[0] == pytest.approx(0.5 * 2 * next_q)


@pytest.mark.parametrize(
    ("weighting", "action", "y", "weight"),
    [
        ("optimistic", (0, 0), 50, 1),
        ("optimistic", (1, 1), -50, 0.1),
        ("central", (1, 1), -50, 1),  # the greedy action
        ("central", (0, 1), 50, 0.1),
        ("central", (0, 1), 70, 1),  # better than Q* thinks the greedy one is
    ],
)
def test_wqmixs_weights(weighting, action, y, weight):
    algo = WQMIX(weighting=weighting, low_weight=0.1)
    model = algo.build(SPEC, KEY)
    model = replace(model, q=constant(model.q, [0, 1]), star_mixer=constant(model.star_mixer, [60]))
    losses, error = algo.td_losses(
        model, seen(algo, model, shown()), jnp.array([action]), jnp.full((1, 1), y)
    )
    assert losses["loss/q"] == pytest.approx(weight * error**2 / 2)
    assert losses["loss/q_star"] == pytest.approx((y - 60) ** 2 / 2)


def test_madqn_bootstraps_from_the_team_that_sees_the_state():
    algo = MADQN(gamma=0.5)
    model = jax.tree.map(jnp.zeros_like, algo.build(SPEC, KEY))
    batch = window(algo, model, [1.0, 1, 1])
    for own in (0, 1000):
        target = replace(
            model, q=constant(model.q, [own] * 2), central_q=constant(model.central_q, [8, 8])
        )
        returns = np.array([1.75 + 16 / 8, 1.5 + 16 / 4, 1 + 16 / 2])
        losses = algo.loss(model, target, batch, KEY).terms
        assert [*losses.values()] == pytest.approx([(returns**2).mean() / 2] * 2)


def test_madqn_acts_without_the_state():
    algo, obs = MADQN(), shown()
    model = algo.build(SPEC, KEY)
    here, there = (seen(algo, model, obs._replace(world=obs.world + shift)) for shift in (0, 5))
    np.testing.assert_array_equal(here.q, there.q)
    assert (here.outputs[1] != there.outputs[1]).all()


@pytest.mark.parametrize("ally_features", [None, (1, 2)])
def test_collaq_with_no_ally_in_view_is_its_own_part_alone(ally_features):
    algo, among = CollaQ(ally_features=ally_features), shown()
    model = algo.build(SPEC, KEY)
    lonely = shown(alive=(True, False))
    if ally_features:
        lonely = among._replace(value=among.value.at[..., 1:].set(0))
    among, lonely = seen(algo, model, among), seen(algo, model, lonely)
    np.testing.assert_array_equal(lonely.q[0, 0], lonely.outputs[0][0, 0])
    np.testing.assert_array_equal(among.outputs[0][0, 0], lonely.outputs[0][0, 0])
    assert (among.q[0, 0] != lonely.q[0, 0]).all()


def test_collaq_takes_allies_out_of_a_dict():
    space = spaces.Dict(own=POINT, allies=POINT)
    algo, spec = CollaQ(ally_features=["allies"]), TeamSpec.of({"a": (space, spaces.Discrete(2))})
    algo.check(spec)
    view = TeamObs(
        {"own": jnp.ones((1, 1, 3)), "allies": jnp.ones((1, 1, 3))}, jnp.ones((1, 1), bool)
    )
    alone = algo.network_inputs(algo.build(spec, KEY), view)[0].value
    assert (alone["own"].sum(), alone["allies"].sum()) == (3, 0)


def test_collaq_penalises_residuals_of_opposite_signs():
    algo = CollaQ(ally_features=[0], alone_weight=3)
    model = algo.build(SPEC, KEY)
    model = replace(model, collab_q=constant(model.collab_q, [1, -1]))
    assert (
        algo.loss(model, model, window(algo, model, [0.0], action=(0, 1)), KEY).terms["loss/alone"]
        == 3
    )


def test_qmixs_mixer_has_the_papers_two_layers():
    algo = QMIX(mixer_width=1)
    model = algo.build(SPEC, KEY)
    model = replace(model, mixer=constant(model.mixer, [100, 1, -2, 3, -4]))  # b₂, b₁, W₂, W₁
    q_tot = algo.mix(model, jnp.array([[1.0, 2]]), team_obs(shown()).value)
    assert q_tot.item() == 100 + 2 * (1 + 3 * 1 + 4 * 2)


@pytest.mark.parametrize(("joint", "greedy_gap", "taken_gap"), [(-2, 9, 0), (10, -3, -9)])
def test_qtran_matches_the_joint_q_at_the_greedy_action_and_stays_above_it_elsewhere(
    joint, greedy_gap, taken_gap
):
    """Each agent's Q is 0 for the action taken and 3 for the greedy one, and V is 1."""
    algo = QTRAN()
    model = algo.build(SPEC, KEY)
    mixer = model.mixer._replace(q=constant(model.mixer.q, [joint]), v=constant(model.mixer.v, [1]))
    model = replace(model, q=constant(model.q, [0, 3] + [0] * 32), mixer=mixer)
    losses, _ = algo.td_losses(model, seen(algo, model, shown()), jnp.zeros((1, 2), int), 0.0)
    assert [loss.item() for loss in losses.values()] == [
        x**2 / 2 for x in (joint, greedy_gap, taken_gap)
    ]
