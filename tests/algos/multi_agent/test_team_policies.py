"""The policy gradients and the DDPG family, for teams."""

from dataclasses import replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, SETTLING, START
from games import Hidden, Matrix, Message
from gymnasium import spaces
from helpers import train_small
from jax_tasks import Recall

import canter
from canter.algos import ATOC, COMA, HAPPO, IPPO, JRPO, MADDPG, MAPPO, MAT
from canter.algos.common.team import team_obs, team_steps, with_team_reward
from canter.algos.multi_agent.coma import counterfactual_baseline
from canter.algos.multi_agent.happo import actors_of
from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import current_policy
from canter.algos.policy_gradient.ppo import compute_advantages
from canter.core.experience import Obs, Step, Window
from canter.core.team import TeamSpec
from canter.nets.multi_agent.channel import nearest
from canter.testing.jax_tasks import Drift, JaxCrew

POINT = spaces.Box(-1, 1, (2,))
ROLES = Matrix([[0, 2], [2, -1]])


def team(actions=None, agents="abc"):
    return TeamSpec.of(dict.fromkeys(agents, (POINT, actions or spaces.Discrete(2))))


def shown(rows=1, agents=3):
    return Obs(
        jax.random.normal(jax.random.key(1), (rows, agents, 2)),
        alive=jnp.ones((rows, agents), bool),
    )


def acted(algo, model, obs, explore=True):
    memory = jax.vmap(lambda _: algo.begin(model))(obs.alive)
    return algo.act(model, memory, obs, KEY, START, explore=explore)


def one_step_episodes(algo, model, obs, pay):
    action, _, extras = acted(algo, model, obs)
    reward, yes = jnp.broadcast_to(pay(action[..., 0]), obs.alive.shape), obs.alive
    step = Step(obs, action, 1.0 * reward, 0.0 * reward, obs, yes, ~yes, yes[:, 0], extras)
    return jax.tree.map(lambda x: x[None], step)


def score(run, env, episodes=1):
    return canter.evaluate(run.policy, env, episodes=episodes).returns.mean()


def test_a_death_does_not_end_the_team():
    """One terminates, one is cut while the third goes on, and then the third ends either way."""
    flags = lambda *rows: jnp.array(rows, bool)  # noqa: E731
    successors = Obs(None, alive=flags([0, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]))
    cut, last = flags([0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]), flags(0, 0, 1, 1)
    steps = with_team_reward(
        Step(None, None, jnp.array([[3.0, 0, 0]] * 4), None, successors, None, cut, last)
    )
    assert steps.reward.ravel().tolist() == [1] * 4
    assert steps.terminated.ravel().tolist() == [0, 0, 0, 1]
    assert steps.truncated.ravel().tolist() == [0, 0, 1, 0]
    assert steps.next_obs.alive.sum(1).tolist() == [2, 1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "values"), [("mappo", [0, 1, 2]), ("ippo", [1, 1, 1])])
def test_only_a_central_critic_values_each_copys_own_state(algo, values):
    policy = train_small(algo, Hidden, steps=6000, n_envs=3, learning_rate=SETTLING).policy
    found = [policy.value({"a": 0, "b": 0}, state=state) for state in range(3)]
    assert found == pytest.approx(values, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo", ["mappo", *(pytest.param(a, marks=pytest.mark.slow) for a in ("happo", "mat"))]
)
def test_training_recomputes_what_acting_had_as_agents_join_and_die(algo):
    options = {"memory": "gru", "sequence_length": 4, "learning_rate": 0, "clip_range": 5e-6}
    run = train_small(algo, JaxCrew(Drift("continuous")), value_norm=None, **options)
    assert {row["policy/clipped"] for row in run.metrics} == {0}


def test_only_the_copy_that_ends_forgets_in_a_central_critic():
    algo = MAPPO(memory="gru", net_arch=(4,), activation_fn="tanh")
    critic = algo.build(team(), KEY).critic
    view = jax.tree.map(lambda x: jnp.stack([x, x]), team_obs(shown(3)).value)
    values = critic.unroll(jnp.zeros((1, 4)).repeat(3, 0), view, jnp.array([[1, 0, 0]] * 2, bool))
    assert np.isclose(values[0], values[1]).all((1, 2)).tolist() == [True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("shared", [True, False])
def test_an_agent_joins_with_a_blank_memory_also_as_a_successor(shared):
    actor = MAPPO(memory="gru", net_arch=(8,), share_parameters=shared).build(team(), KEY).actor
    view = jax.tree.map(lambda x: x[:, None], team_obs(shown(3)).value)
    view = view._replace(alive=view.alive.at[0, 0, 2].set(False))
    now, after = (jax.tree.map(lambda x, t=t: x[t : t + 2], view) for t in (0, 1))
    memory, going = actor.initial_state()[None], jnp.zeros((2, 1), bool)
    _, outputs, successors = actor.unroll_features(
        memory, actor.features(now), going, actor.features(after)
    )
    np.testing.assert_allclose(successors[0], outputs[1], atol=1e-6)
    first = actor.step(memory, jax.tree.map(lambda x: x[1], view))[1]
    assert np.isclose(first, outputs[1], atol=1e-6).all(-1).tolist() == [[False, False, True]]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "steps"), [("mappo", 20_000), ("qmix", 10_000)])
def test_a_team_remembers(algo, steps):
    env, options = JaxCrew(Recall(2)), {"n_envs": 8, "batch_size": 64, "learning_rate": 3e-3}
    options |= {"buffer_size": 4096, "train_freq": 1} if algo == "qmix" else {}
    assert score(train_small(algo, env, steps=steps, memory="gru", **options), env, 32) == 1


@pytest.mark.parametrize(("algorithm", "clipped"), [(MAPPO, 0), (JRPO, 1)])
def test_jrpo_clips_the_product_of_the_living_agents_ratios(algorithm, clipped):
    algo = algorithm(net_arch=(), normalize_advantage=False)
    model = algo.build(team(), KEY)
    obs = shown()._replace(alive=jnp.array([[True, True, False]]))
    batch = compute_advantages(algo, model, one_step_episodes(algo, model, obs, lambda action: 1))
    before = batch.old_log_prob - jnp.log(jnp.array([1.15, 1.15, 0.1]))
    _, logged = algo.loss(
        model, batch._replace(old_log_prob=before, advantage=jnp.ones((1, 1, 3))), START
    )
    assert logged["policy/clipped"] == clipped
    assert logged["loss/policy"] == pytest.approx(-1.2 if clipped else -1.15)


@pytest.mark.slow
def test_happo_weighs_the_next_agent_by_the_new_ratios_of_the_one_before():
    algo = HAPPO(n_envs=64, n_steps=1, net_arch=(), learning_rate=0.05, value_norm=None)
    model = algo.build(team(), KEY)
    state = algo.init(model)
    _, batch = algo.prepare(state, one_step_episodes(algo, model, shown(64), lambda a: a[:, 1:2]))
    actors = PolicyState(actors_of(model), state.actor_optimizers)
    actors, weighted, _ = algo.update_agent(actors, batch, 1, KEY, START)
    ratios = jnp.exp(
        current_policy(actors.model, batch).log_prob(batch.action) - batch.old_log_prob
    )
    np.testing.assert_allclose(ratios[..., [0, 2]], 1, atol=1e-6)
    assert np.abs(ratios[..., 1] - 1).mean() > 0.1
    np.testing.assert_allclose(weighted, ratios[..., 1:2] * batch.advantage, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "options", "lowest", "highest"),
    [
        ("happo", {}, 2, 2),
        ("mat", {}, 2, 2),
        ("mat", {"decentralized": True}, -1, 0),
        ("mappo", {}, -1, 0),
    ],
)
def test_a_game_that_needs_different_roles(algo, options, lowest, highest):
    """Agents that share a network and are not told who they are must all do the same."""
    run = train_small(algo, ROLES, steps=6000, agent_ids=False, learning_rate=3e-3, **options)
    assert lowest <= score(run, ROLES) <= highest


@pytest.mark.slow
@pytest.mark.parametrize("decentralized", [False, True])
def test_mat_conditions_an_agent_on_the_actions_before_it_and_on_the_living(decentralized):
    algo = MAT(net_arch=(8,), n_heads=2, decentralized=decentralized)
    model = algo.build(team(), KEY)
    batch = compute_advantages(
        algo, model, one_step_episodes(algo, model, shown(), lambda action: 0)
    )

    def moved(other, batch=batch):
        outputs = (algo.predict(model, one)[0] for one in (batch, other))
        return (next(outputs) != next(outputs)).any(-1).ravel().tolist()

    def with_the_last_shown(value, alive):
        view = batch.obs.value._replace(value=batch.obs.value.value.at[..., 2, :].set(value))
        view = view._replace(alive=view.alive.at[..., 2].set(alive))
        return batch._replace(obs=batch.obs._replace(value=view, alive=view.alive))

    flipped = batch._replace(action=batch.action.at[..., 1, 0].set(1 - batch.action[..., 1, 0]))
    assert moved(flipped) == [False, False, not decentralized]
    assert moved(with_the_last_shown(5, True))[:2] == [not decentralized] * 2
    assert moved(with_the_last_shown(5, False), with_the_last_shown(0, False))[:2] == [False] * 2


def test_the_counterfactual_advantage():
    q = jnp.array([4.0, 0])
    assert (q - counterfactual_baseline(jnp.array([0.25, 0.75]), q)).tolist() == [3, -1]


@pytest.mark.slow
def test_coma_credits_only_the_agent_that_matters():
    def spread_of_advantages(algo, learn):
        model = algo.build(team(), KEY)
        steps = one_step_episodes(algo, model, shown(256), lambda action: action[:, :1])
        model = replace(model, critic=learn(algo.init(model), steps, KEY, START).state.model.critic)
        estimate = getattr(algo, "compute_advantages", partial(compute_advantages, algo))
        return np.abs(estimate(model, steps).advantage).mean((0, 1))

    options = {
        "n_envs": 256,
        "n_steps": 1,
        "n_epochs": 400,
        "learning_rate": 3e-3,
        "net_arch": (16,),
    }
    coma, mappo = COMA(**options), MAPPO(value_norm=None, **options | {"net_arch": ()})
    assert spread_of_advantages(coma, coma.update_critic) == pytest.approx([0.5, 0, 0], abs=0.07)
    assert spread_of_advantages(mappo, mappo.update) == pytest.approx([0.5] * 3, abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "heeds"), [(MADDPG, True), (ATOC, False)])
def test_maddpgs_critic_sees_the_others_actions(algorithm, heeds):
    algo, obs = algorithm(net_arch=(16,)), shown()
    model = algo.build(team(POINT), KEY)
    features = model.critic.step(None, team_obs(obs).value)[1]
    slopes = jax.grad(lambda a: algo.q_values(model, features, a, a, obs.alive)[0, 0])(obs.value)
    assert slopes[0].any(-1).tolist() == [True, heeds, heeds]


def test_a_group_holds_the_living_of_the_likest_thoughts():
    thoughts, alive = jnp.array([[0.0], [5], [4], [1]]), jnp.array([True, True, True, False])
    assert nearest(thoughts, alive, 2).tolist() == [[0, 2], [1, 2], [2, 1], [-1, -1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("groups", "heard"),
    [
        ([[-1, -1], [-1, -1], [-1, -1]], [False, False, True]),
        ([[0, 1], [-1, -1], [-1, -1]], [False, False, True]),
        ([[0, 2], [-1, -1], [-1, -1]], [True, False, True]),
        ([[0, 1], [1, 2], [-1, -1]], [True, True, True]),  # the second agent passes it on
    ],
)
def test_an_agent_hears_only_through_its_groups(groups, heard):
    algo, obs = ATOC(net_arch=(16,), thought_size=4), shown()
    model = algo.build(team(POINT), KEY)

    def last_agents_output(value):
        thoughts = model.actor.thinking(team_obs(obs._replace(value=value)).value)
        return model.actor.outputs(thoughts, jnp.array([groups]), obs.alive)[0, 2, 0]

    assert jax.grad(last_agents_output)(obs.value)[0].any(-1).tolist() == heard


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "lowest", "highest"), [("atoc", -0.03, 0), ("maddpg", -0.35, -0.2)]
)
def test_a_task_that_needs_a_message(algo, lowest, highest):
    options = {"net_arch": (32, 32), "train_freq": 1, "buffer_size": 4096, "action_noise": 0.3}
    run = train_small(
        algo, Message, steps=12_000, learning_rate=SETTLING | {"start": 3e-3}, **options
    )
    assert lowest <= score(run, Message, 64) <= highest


@pytest.mark.parametrize(("algorithm", "heeds"), [(MAPPO, True), (IPPO, False)])
def test_an_agents_critic_sees_the_others_in_mappo_and_not_in_ippo(algorithm, heeds):
    algo, obs = algorithm(net_arch=()), shown()
    critic = algo.build(team(), KEY).critic

    def first_agents_value(value):
        return critic.step(None, team_obs(obs._replace(value=value)).value)[1][0, 0, 0]

    assert jax.grad(first_agents_value)(obs.value)[0].any(-1).tolist() == [True, heeds, heeds]


def test_comas_advantage_is_the_value_of_the_action_less_its_baseline():
    algo = COMA(net_arch=(4,))
    model = jax.tree.map(jnp.zeros_like, algo.build(team(), KEY))
    model = eqx.tree_at(lambda m: m.critic.head.output.bias, model, jnp.array([4.0, 0]))
    steps = one_step_episodes(algo, model, shown(8), lambda action: 0)
    advantage = algo.compute_advantages(model, steps).advantage
    np.testing.assert_allclose(advantage, 2 - 4 * steps.action[..., 0])


def test_comas_critic_learns_lambda_returns_from_the_target_critic():
    algo = COMA(net_arch=(4,), gamma=0.5, td_lambda=0.25)
    model = jax.tree.map(jnp.zeros_like, algo.build(team(), KEY))
    target = eqx.tree_at(lambda critic: critic.head.output.bias, model.critic, jnp.array([8.0, 0]))
    last = one_step_episodes(algo, model, shown(), lambda action: 2)
    first = last._replace(reward=last.reward / 2, terminated=~last.terminated, last=~last.last)
    steps = team_steps(jax.tree.map(lambda *x: jnp.concatenate(x), first, last))
    y = algo.td_targets(algo.init(model)._replace(target_critic=target), steps, KEY)
    assert y[:, 0, 0].tolist() == [1 + 0.5 * (0.75 * 4 + 0.25 * 2), 2]


def test_atocs_gate_learns_to_open_where_the_group_gained(monkeypatch):
    monkeypatch.setattr(ATOC, "gains", lambda *_: jnp.array([[[4.0, 2, 0]]]))
    algo = ATOC(net_arch=(4,), thought_size=4)
    model = jax.tree.map(jnp.zeros_like, algo.build(team(POINT), KEY))
    model = eqx.tree_at(lambda model: model.gate.output.bias, model, jnp.full(1, 40.0))  # open
    steps = one_step_episodes(algo, model, shown(), lambda action: 0)
    batch = Window(steps, steps.last, jnp.ones(1))
    metrics = jax.jit(algo.update)(algo.init(model), batch, KEY, START).metrics
    assert metrics["loss/gate"] == pytest.approx(40 * (1 - np.mean([1, 0.75, 0.5])))
