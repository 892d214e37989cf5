"""SAC through a model: mbsac and stevesac, and the ensemble that they share."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, SETTLING, START, linear, repeated, started, window, zeroed
from gymnasium import spaces

from canter.algos import MBSAC, SAC, STEVESAC
from canter.algos.actor_critic.sac import SampledAction
from canter.algos.model_based.ensemble import Ensemble, ImaginedRollout
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.averages import inverse_variance_mean
from canter.maths.returns import n_step
from canter.nets.world_models.dynamics import Imagined

SPEC = Spec(spaces.Box(-9, 9, (1,)), LINE.action_space)
HERE, STILL = Obs(jnp.zeros((2, 1))), SampledAction(jnp.zeros((2, 1)), jnp.zeros(2))


class Exact(NamedTuple):
    """Stands for an ensemble. The action moves the state, and each member pays its own price."""

    pay: jax.Array
    slope: float = 0.0
    goes_on: float = 1.0

    def step(self, state, action, noise):
        reward = self.pay[:, None] + self.slope * state[..., 0]
        return Imagined(state + action, reward, jnp.full_like(reward, self.goes_on))


def with_model(algo, dynamics, critics=(0, 0)):
    state = zeroed(algo, SPEC)
    targets = {"critics": tuple(map(linear, state.model.critics, critics))}
    return state._replace(targets=targets).with_parts(dynamics=dynamics)


def test_the_lambda_return_of_an_imagined_path():
    algo = MBSAC(net_arch=())
    state = zeroed(algo, SPEC)
    critics = tuple(linear(critic, slopes=1) for critic in state.model.critics)
    ones, values = jnp.ones((2, 1)), jnp.array([10.0, 20]).reshape(2, 1, 1)
    path = ImaginedRollout(ones, ones, Obs(0 * values), SampledAction(values, 0 * ones))
    returns = algo.lambda_returns(state._replace(targets={"critics": critics}), path)
    assert returns.ravel() == pytest.approx([19.8, 21])


@pytest.mark.parametrize(("algo", "moves"), [(MBSAC, True), (SAC, False)])
def test_with_critics_that_know_nothing_only_mbsacs_actor_improves(algo, moves):
    algo = algo(net_arch=(), ent_coef=0, learning_rate=1e-3)
    state = with_model(algo, Exact(jnp.zeros(5), slope=1)) if moves else zeroed(algo, SPEC)
    actor = algo.update_actor(state, HERE, jnp.zeros((2, 1)), KEY, START)[0].model.actor
    assert actor.output.bias[0] == pytest.approx(1e-3 * moves, rel=1e-3)


def test_an_imagined_termination_ends_the_return():
    algo = MBSAC(net_arch=(), ent_coef=0, gamma=1, gae_lambda=1, imagined_steps=2)
    state = with_model(algo, Exact(jnp.ones(5), goes_on=0.5), critics=(8, 9))
    assert (
        algo.actor_objective(state, HERE, STILL.action, KEY).tolist()
        == [1 + 0.5 * (1 + 0.5 * 8)] * 2
    )


def test_estimates_are_weighted_by_their_precision():
    assert inverse_variance_mean(jnp.array([1, 3]), jnp.array([1, 4])) == pytest.approx(1.4)


def test_steve_expands_the_value_as_far_as_the_members_agree_where_mbsac_is_misled():
    options = {"net_arch": (), "ent_coef": 0, "gamma": 0.5, "n_models": 2, "imagined_steps": 2}
    steve, mbsac = STEVESAC(**options), MBSAC(**options)
    agreed, wild = (with_model(steve, Exact(jnp.array(pay)), (4, 6)) for pay in ([1, 1], [0, 900]))
    # After 0, 1 and 2 steps the value is 4, 3 and 2.5. The critics' variance is 1, 1/4 and 1/16.
    assert steve.soft_value(agreed, HERE, STILL, KEY)[0] == pytest.approx((4 + 12 + 40) / 21)
    sac = SAC(net_arch=()).soft_value(wild, HERE, STILL, KEY)
    assert steve.soft_value(wild, HERE, STILL, KEY) == pytest.approx(sac.tolist(), abs=0.01)
    assert mbsac.actor_objective(wild, HERE, STILL.action, KEY).mean() > 400


@pytest.mark.slow
def test_the_ensemble_learns_a_noisy_step_and_disagrees_beyond_its_data():
    x, action, noise = jax.random.uniform(KEY, (3, 1, 1500, 1), minval=-1)
    batch = window(action[0], 100 * x[0, :, 0], terminated=action[0, :, 0] > 0.5)
    after = Obs(x + 0.5 * action + 0.1 * np.sqrt(3) * noise)
    batch = batch._replace(steps=batch.steps._replace(obs=Obs(x), next_obs=after))
    algo = MBSAC(net_arch=(16, 16), n_models=3, learning_rate=SETTLING | {"decay": 1000})
    dynamics = repeated(Ensemble(algo).update, started(algo, SPEC), batch, 1000)[0].model.dynamics
    rows = jnp.broadcast_to(jnp.array([[0.5, 0.8], [0.5, -0.8], [9, 0]]), (3, 3, 2))
    mean, high = (dynamics.step(rows[..., :1], rows[..., 1:], z) for z in (0, 1))
    np.testing.assert_allclose(mean.state[:, :2, 0], [[0.9, 0.1]] * 3, atol=0.05)
    np.testing.assert_allclose((high.state - mean.state)[:, :2], 0.1, atol=0.03)
    np.testing.assert_allclose(mean.reward[:, :2], 50, atol=2)
    np.testing.assert_allclose(mean.goes_on[:, :2], [[0, 1]] * 3, atol=0.02)
    assert mean.state[:, 2].std() > 5 * mean.state[:, 0].std()


def test_a_rare_reward_can_be_imagined_in_full_but_nothing_far_beyond_it():
    dynamics = zeroed(MBSAC(net_arch=(), n_models=1), SPEC).model.dynamics
    dynamics = dynamics.after_seeing(jnp.zeros((1, 10_000, 2)).at[0, 0, 1].set(100))

    def imagined(score):
        sure = replace(dynamics, members=jax.tree.map(lambda x: x + score, dynamics.members))
        return sure.step(jnp.zeros((1, 1, 1)), jnp.zeros((1, 1, 1)), 0).reward.item()

    assert [imagined(100), imagined(1e6)] == pytest.approx([100, 101], abs=0.01)


def test_a_path_may_be_one_step_long():
    algo = MBSAC(net_arch=(), imagined_steps=1, ent_coef=0, imagined_weight=1)
    state, batch = with_model(algo, Exact(jnp.full(5, 2.0))), n_step(window([[0.0]]), 1)
    batch = batch._replace(obs=Obs(jnp.zeros((1, 1))), next_obs=Obs(jnp.zeros((1, 1))))
    update = algo.update_critics(state, batch, SampledAction(batch.action, 0), KEY, START)
    assert update.metrics["loss/imagined_q"] == 2 * 0.5 * 2**2


def test_by_default_the_critics_of_mbsac_learn_from_real_steps_alone():
    algo = MBSAC(net_arch=(), ent_coef=0)
    state, batch = with_model(algo, Exact(jnp.full(5, 2.0))), n_step(window([[0.0], [0.0]]), 1)
    update = algo.update_critics(state, batch._replace(obs=HERE, next_obs=HERE), STILL, KEY, START)
    assert not any(x.any() for x in jax.tree.leaves(update.state.model.critics))
