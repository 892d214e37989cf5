import jax
import jax.numpy as jnp
import pytest
from algos.batches import KEY, linear, tabular, window, zeroed
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import QRDQN, DiscreteCQL
from canter.algos.value.dqn import QModel
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.returns import n_step

SPEC = Spec(spaces.Discrete(1), spaces.Discrete(2))


class Lottery(canter.JaxEnv):
    observation_space = action_space = spaces.Discrete(1)

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return canter.JaxStep(state, 100 * jax.random.uniform(key), True)

    def observe(self, state):
        return state


def test_it_learns_the_quantiles_where_dqn_knows_one_number():
    rate = {"kind": "linear", "start": 0.3, "end": 0}
    options = {"steps": 20_000, "buffer_size": 20_000, "net_arch": (), "learning_rate": rate}
    policy = train_small(
        "qrdqn", Lottery, n_quantiles=4, norm_reward=False, huber_delta=1, **options
    ).policy
    quantiles = policy.batched.algo.quantiles(policy.batched.weights.model, Obs(jnp.zeros(1, int)))
    assert quantiles.ravel().tolist() == pytest.approx([12.5, 37.5, 62.5, 87.5], abs=2)


def test_the_target_takes_the_best_legal_action():
    algo = QRDQN(net_arch=(), n_quantiles=2, gamma=0.9, double_q=False)
    model = zeroed(algo, SPEC).model
    target = QModel(linear(model.q, [0, 90, 2, 110]), model.branches)  # means of 1 and 100
    batch = n_step(window([[0]]), algo.gamma)
    masked = batch._replace(next_obs=batch.next_obs._replace(mask=jnp.array([[True, False]])))
    errors = [algo.td_loss(model, target, b, KEY)[1].item() for b in (batch, masked)]
    assert errors == pytest.approx([90, 0.9])


@pytest.mark.parametrize(("mask", "gap"), [(None, 0.6931), (jnp.array([[True, False]]), 0)])
def test_discrete_cql_adds_the_gap_over_the_legal_actions(mask, gap):
    batch = window([[0]])
    obs = batch.steps.obs._replace(mask=None if mask is None else mask[None])
    batch = batch._replace(steps=batch.steps._replace(obs=obs))
    cql = DiscreteCQL(net_arch=(), conservative_weight=4, gap_temperature=0.25)
    for algo, expected in [(cql, gap), (QRDQN(net_arch=()), 0)]:
        model = zeroed(algo, SPEC).model
        assert algo.loss(model, model, batch, KEY).terms["loss/q"] == pytest.approx(
            expected, abs=1e-4
        )


def test_each_quantile_is_held_to_every_quantile_of_the_target():
    """The targets are −2 and 2, whose mean both estimates already equal."""
    algo = QRDQN(net_arch=(), n_quantiles=2, gamma=0.5, huber_delta=1)
    model, target = tabular(algo, [[0, 0, 0, 0]]), tabular(algo, [[-4, -4, 4, 4]])
    loss, priority = algo.td_loss(model, target, n_step(window([[0]]), algo.gamma), KEY)
    assert (loss.item(), priority.item()) == (2 * (0.25 * 1.5 + 0.75 * 1.5) / 2, 0)
