"""The actor-critics with memory."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, sequence, started
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import SAC, TD3
from canter.core.experience import Obs, Step, Window
from canter.core.spec import Spec

SPEC = Spec(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,)))


@pytest.mark.parametrize("kind", [SAC, TD3])
def test_learning_recomputes_what_acting_had_from_a_stored_state(kind):
    """Of seven steps the fifth is truncated, and replay begins at the third."""
    algo = kind(memory="gru", net_arch=(8,), activation_fn="tanh")
    model, places = started(algo, SPEC).model, jax.random.normal(KEY, (8, 1, 2))
    act = jax.jit(partial(algo.act, model, key=KEY, clock=START, explore=False))
    value = jax.jit(partial(algo.value, model))
    memory = first = jax.tree.map(lambda x: x[None], algo.begin(model))
    rows, values, next_values = [], [], []
    for t in range(7):
        obs, next_obs, ends = Obs(places[t]), Obs(places[t + 1]), jnp.array([t == 4])
        values.append(value(memory, obs))
        action, memory, extras = act(memory, obs)
        next_values.append(value(memory, next_obs))
        zero = jnp.zeros(1)
        rows.append(Step(obs, action, zero, zero, next_obs, zero > 0, ends, ends, extras))
        memory = first if t == 4 else memory
    steps = jax.tree.map(lambda *x: jnp.stack(x), *rows[2:])

    @jax.jit
    def recomputed():
        batch = algo.networks.transitions(Window(steps, jnp.ones((5, 1), bool), jnp.ones(1)))
        both = batch.obs, batch.next_obs
        return [algo.action_value(model, obs, algo.greedy_action(model, obs)) for obs in both]

    np.testing.assert_allclose(recomputed(), np.array([values, next_values])[:, 2:, 0], atol=1e-5)


def test_a_return_within_a_sequence_stops_at_an_episodes_end_and_at_its_own():
    algo = SAC(memory="gru", return_steps=2, gamma=0.5)
    batch = sequence([[0.0]] * 4, [1.0, 2, 4, 8], range(5))
    cut = jnp.array([[False], [True], [False], [False]])
    batch = algo.networks.transitions(
        batch._replace(steps=batch.steps._replace(truncated=cut, last=cut))
    )
    assert batch.reward.tolist() == [2, 2, 8, 8]
    assert batch.discount.tolist() == [0.25, 0.5, 0.25, 0.5]
    assert batch.next_obs.value.successor_of.tolist() == [1, 1, 3, 3]


def test_a_sequence_length_needs_memory():
    with pytest.raises(canter.CanterError, match="sequence_length needs memory"):
        TD3(sequence_length=8)


class Cue(canter.JaxEnv):
    """It shows a side, and two steps later pays for an action on that side."""

    observation_space, action_space = SPEC.observation_space, SPEC.action_space

    def reset(self, key):
        return jnp.sign(jax.random.normal(key)), 0

    def step(self, state, action, key):
        side, t = state
        return canter.JaxStep((side, t + 1), (t == 2) * side * action[0], t == 2)

    def observe(self, state):
        side, t = state
        return jnp.array([(t == 0) * side, t == 2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "memory", "lowest", "highest"),
    [("sac", "gru", 0.7, 1), ("td3", "lstm", 0.7, 1), ("sac", None, -0.3, 0.3)],
)
def test_memory_solves_a_task_that_needs_it(algo, memory, lowest, highest):
    sizes = {"steps": 6000, "buffer_size": 6000, "batch_size": 64, "learning_starts": 500}
    run = train_small(algo, Cue, memory=memory, **sizes)
    assert lowest <= canter.evaluate(run.policy, Cue, episodes=100).returns.mean() <= highest
