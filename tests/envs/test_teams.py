"""PettingZoo environments, from their dicts to the agent axis."""

from functools import partial

import jax
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4
from scipy import stats
from teams import Staggered

import canter
from canter.core.team import spec_from_json
from canter.envs.factory import EnvFactory
from canter.envs.jax.ports.spread import Scene, Spread
from canter.envs.probe import random_action
from canter.envs.team_actions import action_map
from canter.testing.crew import Crew
from canter.testing.jax_tasks import Drift, JaxCrew
from canter.testing.tasks import Faulty, Masked, Task

SPREAD = "mpe/simple_spread-v4"


def played(env, steps, size=1, workers=0):
    """The observations acted on, and the outcomes, of random play."""
    with EnvFactory(env) as factory:
        spec, vec_env = factory.spec, factory.vec_env(size, workers)
        obs, rows, generator = vec_env.reset(0), [], np.random.default_rng(0)
        for _ in range(steps):
            outcome = vec_env.step(
                action_map(spec).to_env(random_action(spec, obs, generator), None)
            )
            rows.append((obs, outcome))
            obs = outcome.obs
    return jax.tree.map(lambda *x: np.stack(x), *rows)


@pytest.mark.parametrize(
    "liberty",
    [
        None,
        "keeps the dead",
        "shows the dead nothing",
        "forgets the flag",
        "never updates agents",
        "adds an entry",
    ],
)
def test_agents_that_finish_at_different_times(liberty):
    obs, outcome = jax.tree.map(lambda x: x[:, 0], played(partial(Staggered, liberty), 6))
    assert obs.alive.T.tolist() == [[1, 1, 0, 0, 0, 1], [1] * 6]
    assert outcome.reward[:5].sum(0).tolist() == [2, 5]
    assert outcome.terminated.T.tolist() == [[0, 1, 1, 1, 1, 0], [0] * 6]
    assert outcome.truncated.T.tolist() == [[0] * 6, [0, 0, 0, 0, 1, 0]]
    assert outcome.last.tolist() == [0, 0, 0, 0, 1, 0]
    assert obs.value[..., 0].T.tolist() == [[0, 1, 0, 0, 0, 0], [0, 1, 2, 3, 4, 0]]
    assert outcome.next_obs.value[4, 1] == 5  # the true last observation, and the state with it
    assert outcome.next_obs.world.ravel().tolist() == [10, 20, 30, 40, 50, 10]


def test_an_agent_that_joins():
    obs, outcome = jax.tree.map(lambda x: x[:, 0], played(partial(Crew, Task), 7))
    assert obs.alive.T.tolist() == [[1, 1, 1, 1, 1, 0, 1], [0, 1, 1, 1, 1, 1, 0]]
    assert outcome.truncated.nonzero()[0].tolist() == [4, 5]
    assert outcome.last.tolist() == [0, 0, 0, 0, 0, 1, 0]
    assert obs.world is None


def test_a_compiled_team_keeps_the_same_rules():
    obs, outcome = jax.tree.map(lambda x: x[:, 0], played(JaxCrew(Drift()), 200))
    ended, last = outcome.terminated | outcome.truncated, outcome.last
    assert (outcome.terminated & obs.alive & ~last[:, None]).any()  # a death that the team survives
    assert outcome.terminated[~obs.alive].all()
    assert not (obs.value[~obs.alive]).any()
    assert not (obs.alive[1:] & (ended & obs.alive & ~last[:, None])[:-1]).any()
    assert (obs.alive[1:][last[:-1]] == [True, False]).all()
    assert outcome.next_obs.alive[outcome.truncated].all()


def test_an_agent_that_joins_as_the_episode_ends_does_not_prolong_it():
    crew = JaxCrew(Drift())
    crew.max_episode_steps = 1
    assert played(crew, 3)[1].last.all()


def test_a_state_may_be_a_dict_or_fail_at_the_very_end():
    class Parts(Staggered):
        def state(self):
            return {"time": self.t, "first": [ord(self.agents[0])]}

    assert played(Parts, 5)[1].next_obs.world["time"].ravel().tolist() == [1, 2, 3, 4, 4]


def test_a_state_of_no_numbers_is_left_out():
    class Told(Staggered):
        def state(self):
            return "all is well"

    with pytest.warns(UserWarning, match="joined observations"):
        assert EnvFactory(Told).spec.state_space is None


def test_workers_step_a_team_as_this_process_does():
    make = partial(Crew, (Masked, partial(Masked, "multi_discrete")))
    assert jax.tree.all(jax.tree.map(np.array_equal, played(make, 9, 3), played(make, 9, 3, 2)))


def test_different_spaces_share_one_form():
    spec = EnvFactory("mpe/simple_speaker_listener-v4").spec
    assert [part.shape for part in spec.observation_space] == [(3,), (11,)]
    assert spec.slots.tolist() == [[1, 1, 1, 0, 0], [1] * 5]
    assert spec.state_space.shape == (14,)
    assert spec_from_json(spec.to_json()).to_json() == spec.to_json()


@pytest.mark.parametrize("env", [SPREAD, "mpe/simple_spread_v4", "mpe/simple_spread"])
def test_every_spelling_of_an_id_finds_the_twin(env):
    assert (EnvFactory(env).id, type(EnvFactory(env).jax_env)) == (SPREAD, Spread)
    assert EnvFactory(env, {"N": 4}).jax_env is None


def test_a_module_or_a_registered_id_will_do(monkeypatch):
    assert EnvFactory(simple_spread_v4).spec.agent_axis == (3,)
    entry = pettingzoo.EnvSpec("mine/staggered-v0", Staggered)
    monkeypatch.setitem(pettingzoo.parallel_registry, entry.id, entry)
    assert list(EnvFactory(entry.id).spec.members) == ["a", "b"]


class Nameless(Staggered):
    possible_agents = ((0, 1),)


class Wordy(Staggered):
    def observation_space(self, agent):
        return spaces.Text(5)


class OldStep(Staggered):
    def step(self, actions):
        return super().step(actions)[1:]


class Transposed(Spread):
    def observe(self, state):
        return super().observe(state).T


class WrongShape(Staggered):
    def observation_space(self, agent):
        return spaces.Box(0, 5, (1 + (agent == "b"),))


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (simple_spread_v4.env, "turn-based"),
        ("classic/tictactoe-v3", "turn-based"),
        ("mpe/simple_sprad-v4", "Did you mean 'mpe/simple_spread-v4'"),
        (Nameless, "must be a str or an int"),
        (Wordy, "Agent 'a': The observation space is a .*Text"),
        (Transposed, r"shape \(18, 3\).*for each of 3 agents"),
        (OldStep, "returned 4 values"),
        (WrongShape, r"Agent 'b': The observation has the shape \(1,\)"),
        (partial(Crew, partial(Faulty, "raise", 2)), "raised in step: RuntimeError"),
        (partial(Crew, (Task, Masked)), "action mask now"),
    ],
)
def test_faults_are_named(env, cause):
    with pytest.raises(canter.CanterError, match=cause):
        played(env, 3)


def scene_of(real):
    world = real.unwrapped.world
    position, landmarks = (
        [e.state.p_pos for e in kind] for kind in (world.agents, world.landmarks)
    )
    return Scene(*np.float32([position, [agent.state.p_vel for agent in world.agents], landmarks]))


def test_the_twin_of_spread_step_for_step():
    """The agents crowd together, so that many of the steps have contact."""
    twin, real, generator = Spread(), simple_spread_v4.parallel_env(), np.random.default_rng(0)
    step, collisions = jax.jit(twin.step), 0
    assert EnvFactory(twin).spec.to_json() == EnvFactory(real).spec.to_json()
    for episode in range(20):
        obs, _ = real.reset(seed=episode)
        for tick in range(twin.max_episode_steps):
            chasing = [1 + (own[10] > 0) if tick % 2 else 3 + (own[11] > 0) for own in obs.values()]
            action = np.where(generator.random(3) < 0.6, chasing, generator.integers(5, size=3))
            result = step(scene_of(real), action, jax.random.key(0))
            obs, rewards, ends, cuts, _ = real.step(dict(zip(real.agents, action, strict=True)))
            np.testing.assert_allclose(twin.observe(result.state), list(obs.values()), atol=1e-4)
            np.testing.assert_allclose(twin.state(result.state), real.state(), atol=1e-4)
            np.testing.assert_allclose(result.reward, list(rewards.values()), atol=1e-5)
            collisions += len(set(rewards.values())) > 1
        assert (any(ends.values()), all(cuts.values())) == (False, True)
    assert collisions > 20


def test_the_twin_of_spread_starts_as_it_does():
    twin, real = Spread(), simple_spread_v4.parallel_env()
    ours = jax.vmap(lambda key: twin.state(twin.reset(key)))(
        jax.random.split(jax.random.key(0), 2000)
    )
    theirs = [np.concatenate(list(real.reset(seed=seed)[0].values())) for seed in range(2000)]
    assert (stats.ks_2samp(np.asarray(ours), np.array(theirs)).statistic < 0.07).all()
