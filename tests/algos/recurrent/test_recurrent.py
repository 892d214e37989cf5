"""r2d2, its transformer and ngu."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, sequence, window
from gymnasium import spaces
from helpers import those_of
from hypothesis import given
from hypothesis import strategies as st
from jax_tasks import Recall

import canter
from canter.algos import NGU, R2D2, R2D2GTrXL
from canter.algos.recurrent.ngu import Intrinsic, NGUContext
from canter.algos.recurrent.novelty import EpisodicMemory
from canter.algos.recurrent.r2d2 import TargetValues
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.averages import Moments
from canter.maths.losses import inverse_value_rescale, value_rescale

SPEC = Spec(spaces.Box(-1, 1, (2,)), spaces.Discrete(3))
SMALL = {"net_arch": (8,), "burn_in": 3, "sequence_length": 4}


def acted(algo, model, last=()):
    """A sequence of seven greedy steps, and the value that the agent saw at each."""
    places, rows, values = jax.random.normal(KEY, (8, 1, 2)), [], []
    memory = blank = jax.tree.map(lambda x: x[None], algo.begin(model))
    for t in range(7):
        obs, ends = Obs(places[t]), jnp.array([t in last])
        values.append(algo.value(model, memory, obs))
        decision = algo.act(model, memory, obs, KEY, START, explore=False)
        step = jax.tree.map(lambda x: x[0], window(decision.action).steps)
        step = step._replace(obs=obs, next_obs=Obs(places[t + 1]), truncated=ends, last=ends)
        rows.append(step._replace(extras=decision.extras))
        memory = blank if t in last else decision.memory
    return jax.tree.map(lambda *x: jnp.stack(x), *rows), jnp.stack(values)


def test_value_rescaling():
    assert value_rescale(jnp.array(3.0), 0.01) == pytest.approx(1.03)


@given(st.floats(-1e4, 1e4, width=32), st.sampled_from([0, 1e-3, 1e-2]))
def test_rescaling_can_be_undone(x, eta):
    assert inverse_value_rescale(value_rescale(jnp.float32(x), eta), eta) == pytest.approx(
        x, rel=1e-4, abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("last", [(), (1, 4)])
@pytest.mark.parametrize("kind", [R2D2, NGU, partial(R2D2GTrXL, attention_span=3)])
def test_learning_recomputes_the_values_that_acting_had(kind, last):
    algo = kind(value_rescaling=None, **SMALL)
    model = algo.build(SPEC, KEY)
    steps, values = acted(algo, model, last)
    q, next_q = algo.unroll(model, steps)
    assert np.allclose(q.max(-1), values[3:], atol=1e-5)
    assert np.allclose(next_q[2], q[3], atol=1e-5)


def test_a_sequence_starts_from_its_stored_memory():
    algo = R2D2(value_rescaling=None, **SMALL | {"burn_in": 0})
    model = algo.build(SPEC, KEY)
    steps, values = acted(algo, model)
    q, _ = algo.unroll(model, jax.tree.map(lambda x: x[3:], steps))
    assert np.allclose(q.max(-1), values[3:], atol=1e-5)


@pytest.mark.slow
def test_the_burn_in_shapes_the_values_but_gets_no_gradient_to_the_weights():
    algo, cold = R2D2(**SMALL), R2D2(**SMALL | {"burn_in": 0})
    model = algo.build(SPEC, KEY)
    steps, _ = acted(algo, model)

    def gradient(algo, steps):
        return jax.grad(lambda own: algo.unroll(own, steps)[0][-4:].sum())(model).q.hidden[0].weight

    cut_off = gradient(cold, jax.tree.map(lambda x: x[3:], steps))
    assert np.allclose(gradient(algo, steps), cut_off, atol=1e-5)
    assert not np.allclose(gradient(cold, steps), cut_off, atol=1e-3)


def test_a_sequences_priority_mixes_its_largest_and_its_mean_error():
    algo = R2D2(gamma=0, value_rescaling=None, **SMALL)
    model = jax.tree.map(jnp.zeros_like, algo.build(SPEC, KEY))
    steps = acted(algo, model)[0]._replace(reward=jnp.array([99.0, 99, 99, 1, -10, 2, 3])[:, None])
    priority = algo.loss(model, model, window([[0]])._replace(steps=steps), KEY).priorities
    assert priority == pytest.approx(0.9 * 10 + 0.1 * 4)


def test_each_copy_has_its_own_epsilon():
    assert np.allclose(R2D2().epsilons(START, 8).ravel(), 0.4 ** np.arange(1, 9))


def transformer_outputs(x, **options):
    algo = R2D2GTrXL(net_arch=(8,), n_layers=2, attention_span=2, **options)
    network = algo.build(SPEC, KEY).q
    return network.cell.unroll(
        network.initial_state()[None], x, jnp.zeros((len(x), 1), bool), None
    )[1]


def test_an_input_reaches_no_earlier_output_and_as_far_as_the_layers_spans():
    x = jax.random.normal(KEY, (9, 1, 8))
    before, after = (transformer_outputs(x, gate_bias=0) for x in (x, x.at[2, 0, 0].add(3)))
    assert (before != after).any(-1).ravel().tolist() == [False] * 2 + [True] * 5 + [False] * 2


def test_closed_gates_make_the_transformer_the_identity():
    x = jax.random.normal(KEY, (4, 1, 8))
    assert np.allclose(transformer_outputs(x, gate_bias=50), x)


def test_episodic_novelty():
    visits, here, distances = (
        EpisodicMemory.empty(16, 2),
        jnp.ones(2),
        Moments.empty().add(jnp.ones(100)),
    )
    for count in range(12):
        drift = 1e-3 * count
        visits, reward, _ = visits.visit(here + drift, distances)
    assert reward == pytest.approx(0.3161, abs=1e-4)
    assert visits.visit(2 * here, distances)[1] > 10


def test_lifelong_novelty_multiplies_the_episodic_reward_by_one_to_five():
    algo, obs = NGU(**SMALL), Obs(jnp.ones((1, 2)))
    model = algo.build(SPEC, KEY)
    error = model.novelty.distillation_error(obs.value)

    def reward_of_a_second_visit(deviations):
        errors = Moments.empty().add(error - deviations + jnp.array([-1.0, 1]))
        scored = eqx.tree_at(lambda model: model.novelty.errors, model, errors)
        memory = jax.tree.map(lambda x: x[None], algo.begin(model))
        for _ in range(2):
            _, memory, extras = algo.act(scored, memory, obs, KEY, START, explore=True)
        return extras.intrinsic.novelty.item()

    rewards = [reward_of_a_second_visit(deviations) for deviations in (-3, 2, 9)]
    assert rewards == pytest.approx([1, 3, 5], rel=2e-3)


def test_ngus_policies_run_from_far_sighted_to_curious():
    algo = NGU(gamma=0.997, n_policies=32, novelty_weight=0.3)
    assert algo.betas[jnp.array([0, 15, 31])].tolist() == pytest.approx([0, 0.15, 0.3])
    assert algo.gammas[jnp.array([0, 31])].tolist() == pytest.approx([0.997, 0.99])


class Corridor(canter.JaxEnv):
    """Its cost counts the places visited. Which action leads on varies by place.

    It pays a little for staying at the start. With no reward at all, a greedy policy would follow
    the noise in its values, and that can lead anywhere.
    """

    observation_space, action_space = spaces.Discrete(30), spaces.Discrete(2)
    max_episode_steps = 40

    def reset(self, key):
        return 0, 0

    def step(self, state, action, key):
        place, furthest = state
        place = jnp.clip(place + jnp.where(action == place // 3 % 2, 1, -1), 0, 29)
        state = place, jnp.maximum(place, furthest)
        return canter.JaxStep(state, 0.01 * (place == 0), cost=place > furthest)

    def observe(self, state):
        return state[0]


@pytest.mark.slow
@pytest.mark.optimised
def test_ngu_sees_more_of_a_corridor_than_r2d2():
    def places_seen(algo):
        options = {"net_arch": (32,), "burn_in": 2, "sequence_length": 8, "log_every": 10_000}
        options |= {"train_freq": 1, "steps": 30_000}
        run = canter.train(algo, Corridor, eval_every=0, progress=False, **options)
        return run.metrics[-1]["train/cost"]

    assert places_seen("ngu") > 2 * places_seen("r2d2")


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["r2d2", "r2d2_gtrxl", "r2d3", "ngu", "ppo", "dqn"])
@pytest.mark.optimised
def test_a_t_maze_of_length_ten(algo):
    env, options = Recall(10), {"net_arch": (32,), "learning_rate": 2e-3, "steps": 50_000}
    options |= those_of(
        algo, {"memory": "lstm", "target_update_interval": 200, "attention_span": 10}
    )
    options |= those_of(algo, {"burn_in": 10 * (algo == "r2d2_gtrxl")})
    if algo == "r2d3":
        teacher = canter.train("ppo", env, steps=50_000, memory="gru", progress=False).policy
        options["data"] = canter.record(teacher, env, episodes=10)
    run = canter.train(algo, env, eval_every=0, progress=False, **options)
    success = canter.evaluate(run.policy, env, episodes=400).returns.mean()
    assert 0.4 < success < 0.6 if algo == "dqn" else success > 0.95


def with_values(model, q):
    """Its network gives these values, whatever it is shown."""
    model = jax.tree.map(jnp.zeros_like, model)
    return eqx.tree_at(lambda model: model.q.output.bias, model, jnp.array(q, float))


@pytest.mark.parametrize("rescaling", [None, 0.01])
def test_r2d2s_target_sums_n_rewards_and_bootstraps_by_double_q_from_the_target_network(rescaling):
    options = {"gamma": 0.5, "return_steps": 2, "dueling": False, "value_rescaling": rescaling}
    algo = R2D2(**SMALL | options | {"burn_in": 4, "sequence_length": 3})

    def rescale(x):
        return np.array(x) if rescaling is None else value_rescale(jnp.array(x), rescaling)

    model = with_values(algo.build(SPEC, KEY), [0, -1, -1])
    target = with_values(model, rescale([8.0, 99, 99]))
    steps = acted(algo, model)[0]._replace(reward=jnp.array([0.0] * 4 + [1, 2, 4])[:, None])
    losses = algo.loss(model, target, window([[0]])._replace(steps=steps), KEY)
    targets = rescale([1 + 2 / 2 + 8 / 4, 2 + 4 / 2 + 8 / 4, 4 + 8 / 2])
    assert losses.terms["loss/q"] == pytest.approx((targets**2).mean().item() / 2, rel=1e-4)


def test_ngu_adds_each_policys_share_of_novelty_and_cuts_its_trace_at_a_random_action():
    algo = NGU(n_policies=2, novelty_weight=0.5, gamma=0.5, retrace_lambda=1)
    steps = sequence([[0]] * 3, [1.0, 1, 1], range(4)).steps
    zeros, was_greedy = jnp.zeros((3, 1)), jnp.array([[True], [True], [False]])

    def targets(policy):
        context = NGUContext(None, None, Intrinsic(jnp.full((3, 1), policy), zeros + 4, zeros))
        values = TargetValues(zeros, was_greedy, zeros)
        return algo.td_targets(steps._replace(extras=context), values).ravel().tolist()

    assert (targets(0), targets(1)) == ([1.5, 1, 1], [4.5, 3, 3])
