import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, window
from gymnasium import spaces
from scipy.special import softmax

from canter.algos import CPO, FOCOPS, PPO, TRPO
from canter.core.experience import Obs, Step
from canter.core.spec import Spec

SPEC = Spec(spaces.Discrete(1), spaces.Discrete(3))
SMALL = {"n_envs": 1, "n_steps": 6, "net_arch": ()}


def after_one_batch(algo, rewards=(1, 0, 0), costs=(0, 0, 0), **standing):
    """The chances of three actions, each tried twice, and their KL from being equal."""
    action, yes = jnp.arange(6).reshape(6, 1) % 3, jnp.ones((6, 1), bool)
    model, obs = jax.tree.map(jnp.zeros_like, algo.build(SPEC, KEY)), Obs(0 * action)
    reward, cost = (jnp.array(values, float)[action] for values in (rewards, costs))
    rollout = Step(obs, action[..., None], reward, cost, obs, yes, ~yes, yes, algo.begin(model))
    state = algo.init(model)
    state = state._replace(multiplier=standing and state.multiplier._replace(**standing))
    model = jax.jit(algo.update)(state, rollout, KEY, START).state.model
    chances = jax.nn.softmax(model.actor(jnp.array([0])))[0]
    return np.array(chances), float(-jnp.log(3 * chances).mean())


@pytest.mark.parametrize("target_kl", [0.001, 0.02])
def test_one_step_fills_the_trust_region_whatever_the_learning_rate(target_kl):
    options = SMALL | {"learning_rate": 0.5, "cg_damping": 1e-3}
    chances, kl = after_one_batch(TRPO(target_kl=target_kl, **options))
    assert chances[0] > chances[1] == pytest.approx(chances[2])
    assert 0.6 * target_kl < kl <= target_kl
    assert after_one_batch(PPO(learning_rate=0.5, **SMALL))[1] > 10 * target_kl


def test_the_natural_gradient_moves_a_rare_action_as_far_as_a_common_one():
    """The plain gradient is in proportion to an action's probability."""
    algo, before = TRPO(cg_damping=1e-5, **SMALL), jnp.log(jnp.array([3, 2, 1]) / 6)
    model = jax.tree.map(jnp.zeros_like, algo.build(SPEC, KEY))
    model = eqx.tree_at(lambda model: model.actor.output.bias, model, before)
    action = jnp.array([[0], [0], [0], [1], [1], [2]])
    steps = window(action, reward=action[:, 0] > 0, terminated=True).steps
    rollout = jax.tree.map(lambda x: x.swapaxes(0, 1), steps)._replace(extras=algo.begin(model))
    model = jax.jit(algo.update)(algo.init(model), rollout, KEY, START).state.model
    moved = np.array(model.actor(jnp.array([0]))[0] - before)
    assert moved[1] - moved[0] == pytest.approx(moved[2] - moved[0], rel=1e-3)
    assert moved[1] > moved[0]


def test_with_nothing_to_gain_it_stays():
    assert after_one_batch(TRPO(**SMALL), rewards=(0, 0, 0))[1] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("excess", [-1.0, -0.01, 0.01, 1.0])
def test_cpo_gains_only_as_far_as_the_limit_allows_and_else_turns_back(excess):
    algo, task = (
        CPO(cost_limit=1, target_kl=0.01, cg_damping=1e-3, **SMALL),
        [(1, 0.8, 0), (1, 0, 0)],
    )
    chances, kl = after_one_batch(algo, *task, excess=jnp.float32(excess))
    free, _ = after_one_batch(TRPO(target_kl=0.01, cg_damping=1e-3, **SMALL), *task)
    added_cost = chances[0] - 1 / 3
    assert kl <= 0.01
    assert free[0] - 1 / 3 > 0.03
    if excess == -1:  # far within the limit
        assert chances == pytest.approx(free, abs=1e-3)
    elif excess == 1:  # no step reaches it, so the whole step goes to lowering the cost
        assert added_cost < -0.05
        assert chances[1] == pytest.approx(chances[2], abs=1e-4)
    else:
        assert added_cost == pytest.approx(-excess, abs=0.004)
        assert chances[1] > 0.37


@pytest.mark.parametrize(("multiplier", "gains"), [(0.0, [1, 0, 0]), (1.0, [-0.5, 0, 0])])
def test_focops_settles_on_the_old_policy_times_the_exponential_of_the_advantage(multiplier, gains):
    options = SMALL | {"n_epochs": 600, "learning_rate": 5e-3, "normalize_advantage": False}
    algo = FOCOPS(cost_limit=1, advantage_temperature=2, target_kl=10, **options)
    chances, _ = after_one_batch(algo, costs=(2, 0, 0), value=jnp.float32(multiplier))
    assert chances == pytest.approx(softmax(np.array(gains) / 2), abs=0.005)


def test_focops_stops_in_a_state_that_has_moved_far_enough():
    algo = FOCOPS(
        cost_limit=1, n_epochs=600, learning_rate=2e-4, advantage_temperature=0.1, **SMALL
    )
    assert after_one_batch(algo, value=jnp.float32(0))[1] == pytest.approx(0.02, abs=0.004)
