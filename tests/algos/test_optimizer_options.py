"""target_kl, a critic's own size and rate, Adam's ε, and the penalty on an actor's outputs."""

import jax
import jax.numpy as jnp
import pytest
from algos.batches import KEY, LINE, START, linear, started, window, zeroed
from gymnasium import spaces

from canter.algos import D4PG, DQN, PPO, SAC, TD3
from canter.core.spec import Spec
from canter.maths.averages import explained_variance

BATCH = window([[0.5], [-0.5]], reward=[1.0, -3.0], terminated=True)
CHOICE = Spec(LINE.observation_space, spaces.Discrete(2))


def largest_move(before, after):
    return max(
        float(jnp.abs(a - b).max())
        for a, b in zip(*map(jax.tree.leaves, (before, after)), strict=True)
    )


def ppo_update(**options):
    algo = PPO(**{"n_steps": 1, "n_envs": 2, "n_epochs": 1, "learning_rate": 0.01} | options)
    state = started(algo, LINE)
    return state, algo.update(
        state, BATCH.steps._replace(extras=algo.begin(state.model)), KEY, START
    ).state


def test_a_critic_has_its_own_size_and_rate_in_ppo():
    """Adam's first step is as long as its rate."""
    before, after = (s.model for s in ppo_update(critic_arch=[5], critic_learning_rate=0.2))
    assert (before.actor.width, before.critic.width) == (64, 5)
    moves = largest_move(before.actor, after.actor), largest_move(before.critic, after.critic)
    assert moves == pytest.approx((0.01, 0.2), rel=1e-2)


def test_a_critic_has_its_own_size_rate_and_normalisation_in_sac():
    algo = SAC(learning_rate=0.01, critic_learning_rate=0.2, critic_arch=[5], layer_norm=True)
    state = started(algo, LINE)
    before, after = state.model, jax.jit(algo.learn)(state, BATCH, KEY, START).state.model
    assert (before.actor.width, before.critics[0].width) == (128, 5)
    assert (len(before.actor.norms), len(before.critics[0].norms)) == (0, 1)
    moves = largest_move(before.actor, after.actor), largest_move(before.critics, after.critics)
    assert moves == pytest.approx((0.01, 0.2), rel=1e-2)


def test_adams_epsilon_shortens_the_first_step():
    """To rate · |g| / (|g| + ε). The one error of 3 gives g = 3."""
    algo = DQN(net_arch=(), learning_rate=0.1, adam_eps=1.0, return_steps=1)
    state = zeroed(algo, CHOICE)
    after = algo.update(state, window([[0]], reward=3.0, terminated=True), KEY, START).state
    assert largest_move(state.model, after.model) == pytest.approx(0.1 * 3 / 4, rel=1e-4)
    assert largest_move(*(s.model for s in ppo_update(adam_eps=1e6))) < 1e-7
    algo = SAC(learning_rate=0.1, adam_eps=1e9, net_arch=())
    state = started(algo, LINE)
    assert largest_move(state.model, algo.learn(state, BATCH, KEY, START).state.model) < 1e-6


@pytest.mark.parametrize(("target_kl", "steps"), [(None, 5), (1e3, 5), (1e-6, 1)])
def test_target_kl_ends_the_epochs(target_kl, steps):
    assert ppo_update(n_epochs=5, target_kl=target_kl)[1].optimizer.steps == steps


@pytest.mark.parametrize("algorithm", [TD3, D4PG])
@pytest.mark.parametrize(("penalty", "output"), [(0, 20), (1e-3, 19.9)])
def test_the_output_penalty_pulls_a_saturated_actor_back(algorithm, penalty, output):
    ends = {"v_min": -1, "v_max": 1} if algorithm is D4PG else {"policy_delay": 1}
    algo = algorithm(net_arch=(), learning_rate=0.1, output_penalty=penalty, return_steps=1, **ends)
    state = zeroed(algo)
    state = state.with_parts(actor=linear(state.model.actor, bias=20.0))
    actor = algo.learn(state, BATCH, KEY, START).state.model.actor
    assert actor.output.bias[0] == pytest.approx(output, abs=1e-3)


def test_explained_variance():
    target, keep = jnp.array([0.0, 2, 4, 99]), jnp.array([True, True, True, False])
    assert explained_variance(target, target / 2 + 7, keep) == pytest.approx(0.75)
    assert explained_variance(0 * target, target, None) == 0
