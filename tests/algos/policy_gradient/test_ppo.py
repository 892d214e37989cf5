import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import sequence, zeroed
from gymnasium import spaces
from helpers import train_small
from jax_tasks import Recall

import canter
from canter.algos import PPO
from canter.algos.policy_gradient.base import PolicyState
from canter.core.experience import Obs, Step
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.testing.jax_tasks import Drift

KEY, SPEC = jax.random.key(0), Spec(spaces.Discrete(1), spaces.Discrete(2))


def after_one_bandit_batch(algo, alive=None, action=None, reward=None):
    """The model after learning from a batch in which action 1 paid and action 0 did not."""
    action = jnp.arange(8).reshape(8, 1) % 2 if action is None else action
    model, yes = algo.build(SPEC, KEY), jnp.ones((8, 1), bool)
    obs, reward = Obs(0 * action, alive=alive), 1.0 * action if reward is None else reward
    rollout = Step(obs, action[..., None], reward, reward, obs, yes, ~yes, yes, algo.begin(model))
    state = PolicyState(*algo.init(model))
    return algo.update(state, rollout, KEY, Clock(0, 0)).state.model


@pytest.mark.parametrize(("clip_range", "lowest", "highest"), [(0.2, 0.6, 0.63), (100, 0.95, 1)])
def test_many_steps_on_one_batch_stall_at_the_clip(clip_range, lowest, highest):
    algo = PPO(n_envs=1, n_steps=8, n_epochs=600, net_arch=(), learning_rate=2e-3, vf_coef=0)
    model = after_one_bandit_batch(PPO(**dict(algo) | {"clip_range": clip_range}))
    assert lowest < jax.nn.softmax(model.actor(jnp.array([0])))[0, 1] < highest


def test_padding_teaches_nothing():
    algo, alive = PPO(n_envs=1, n_steps=8, net_arch=()), (jnp.arange(8) < 6)[:, None]
    action = jnp.arange(8).reshape(8, 1) % 2
    plain = after_one_bandit_batch(algo, alive)
    altered = after_one_bandit_batch(
        algo, alive, jnp.where(alive, action, 0), jnp.where(alive, action, 500.0)
    )
    assert jax.tree.all(jax.tree.map(np.array_equal, plain, altered))


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["gru", "lstm"])
@pytest.mark.parametrize("backend", ["compiled", "host"])
def test_training_recomputes_the_probabilities_that_acting_had(memory, backend):
    """Episodes end at different steps in each env, and inside the sequences."""
    options = {"memory": memory, "sequence_length": 4, "learning_rate": 0, "clip_range": 2e-6}
    run = train_small("ppo", Drift("continuous"), backend=backend, **options)
    assert {row["policy/clipped"] for row in run.metrics} == {0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "lowest", "highest"), [("gru", 0.99, 1), ("lstm", 0.99, 1), (None, 0.35, 0.65)]
)
def test_memory_with_masks_solves_a_task_that_needs_it(memory, lowest, highest):
    options = {"steps": 20_000, "n_envs": 8, "batch_size": 64, "learning_rate": 3e-3}
    run = train_small("ppo", Recall, memory=memory, **options)
    assert lowest <= canter.evaluate(run.policy, Recall, episodes=100).returns.mean() <= highest


@pytest.mark.slow
def test_a_policy_remembers_until_it_is_reset():
    policy = train_small("ppo", Recall, memory="gru").policy
    blank = policy.value([0, 0])
    policy.act([1, 0], mask=[1, 1, 1])
    assert policy.value([0, 0]) != blank
    policy.reset()
    assert policy.value([0, 0]) == blank


@pytest.mark.parametrize(("gae_lambda", "first"), [(0, 1), (0.5, 2), (1, 3)])
def test_gae_lambda_weighs_the_later_td_errors(gae_lambda, first):
    algo = PPO(n_envs=1, n_steps=2, gamma=0.5, gae_lambda=gae_lambda, net_arch=())
    state = zeroed(algo, SPEC)
    rollout = sequence([[0], [0]], [1.0, 4], [0, 0, 0]).steps._replace(
        extras=algo.begin(state.model)
    )
    assert algo.prepare(state, rollout)[1].advantage.ravel().tolist() == [first, 4]
