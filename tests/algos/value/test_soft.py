"""sql, mdqn and sqn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, fitted, sequence, tabular, window
from gymnasium import spaces

from canter.algos import DQN, MDQN, SQL, SQN
from canter.core.experience import Obs
from canter.core.spec import Spec

BANDIT, HERE = Spec(spaces.Discrete(1), spaces.Discrete(2)), Obs(jnp.zeros(1, int))


def after_a_bandit(algo, first_pays):
    return fitted(algo, BANDIT, window([[0], [1]], [first_pays, 0], terminated=True), 4000)


@pytest.mark.parametrize(
    ("kind", "pays", "expected"),
    [(MDQN, 0.05, [0.05, -0.45]), (MDQN, 1, [1, -0.9]), (SQL, 0.05, [0.05, 0])],
)
def test_munchausen_widens_the_action_gap_up_to_its_clip(kind, pays, expected):
    papers = {"ent_coef": 0.03, "munchausen_clip": 1} if kind is MDQN else {}
    algo = kind(net_arch=(), **papers)
    found = algo.q_values(after_a_bandit(algo, pays), HERE)[0]
    assert found.tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("algo", "worth"),
    [(SQL(net_arch=(), gamma=1, ent_coef=0.5), 0.5 * np.log(4)), (DQN(net_arch=(), gamma=1), 0)],
)
def test_a_state_with_four_choices_is_worth_its_entropy(algo, worth):
    model = tabular(algo, np.zeros((2, 4)), actions=4)
    assert algo.loss(model, model, window([[0]], next_obs=1), KEY).priorities == pytest.approx(
        worth
    )


@pytest.mark.parametrize(("kind", "share"), [(SQL, 1), (MDQN, 1 - 0.9)])
@pytest.mark.parametrize("second_action", [0, 1])
def test_a_return_counts_the_entropy_on_its_way_whichever_action_was_taken(
    kind, share, second_action
):
    """The first action is certain, and in the second state the policy is (0.2, 0.8)."""
    clip = {"munchausen_clip": 1} if kind is MDQN else {}
    algo = kind(net_arch=(), gamma=1, ent_coef=0.5, **clip)
    target = tabular(algo, [[50, 0], [0, 0.5 * np.log(4)], [0, 0]])
    batch = sequence([[0], [second_action]], [1.0, 2], [0, 1, 2], terminated=True)
    errors = algo.loss(tabular(algo, np.zeros((3, 2))), target, batch, KEY).priorities
    assert errors == pytest.approx(1 + 2 + share * 0.5 * 0.5004, abs=1e-4)


def test_sql_explores_by_its_softmax():
    algo = SQL(net_arch=(), ent_coef=0.5, epsilon=0, learning_starts=0)
    model, obs = tabular(algo, [[0, 0.5 * np.log(4)]]), Obs(jnp.zeros(10_000, int))
    action = algo.act(model, None, obs, KEY, START, explore=True).action
    assert action.mean() == pytest.approx(0.8, abs=0.015)


def test_sqn_finds_the_temperature_of_the_entropy_asked_for():
    algo = SQN(net_arch=(), target_entropy=0.5004)
    model = after_a_bandit(algo, 1)
    assert algo.temperature(model) == pytest.approx(1 / np.log(4), abs=0.01)
    policy = jax.nn.softmax(algo.q_values(model, HERE)[0] / algo.temperature(model))
    assert policy.tolist() == pytest.approx([0.8, 0.2], abs=0.01)


def test_sqn_believes_the_lesser_of_its_twins():
    algo = SQN(net_arch=(8,))
    model = algo.build(BANDIT, KEY)
    first, second = algo.each_networks_q(model, HERE)
    assert (first != second).all()
    assert (algo.q_values(model, HERE) == jnp.minimum(first, second)).all()
