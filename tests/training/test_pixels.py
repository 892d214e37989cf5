"""Learning from images, and Atari."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from helpers import needs, those_of, train_small

import canter
from canter.algos import DQN
from canter.algos.registry import REGISTRY, check_fit
from canter.core.spec import Spec
from canter.engine.learner import learner_for
from canter.engine.phases import with_planned_schedules
from canter.jaxutil.hyperparameters import pack_hyperparameters
from canter.policy.function import weights_like
from canter.runs.config import resolve
from canter.runs.presets import for_atari, shipped
from canter.system.files import read_arrays
from canter.testing.subject import stop_at

PONG = "ALE/Pong-v5"


class Catch(canter.JaxEnv):
    """A ball falls down five columns, drawn two pixels wide. Catching it pays 1, missing −1."""

    observation_space, action_space = spaces.Box(0, 255, (12, 10, 1), np.uint8), spaces.Discrete(3)

    def reset(self, key):
        return 0, jax.random.randint(key, (), 0, 5), 2

    def step(self, state, action, key):
        row, column, paddle = state[0] + 1, state[1], jnp.clip(state[2] + action - 1, 0, 4)
        reward = (row == 5) * jnp.where(column == paddle, 1, -1)
        return canter.JaxStep((row, column, paddle), reward, row == 5)

    def observe(self, state):
        row, column, paddle = state
        board = jnp.zeros((6, 5, 1), jnp.uint8).at[row, column].set(255).at[5, paddle].set(255)
        return board.repeat(2, 0).repeat(2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["rainbow", "pqn", "ppo"])
@pytest.mark.optimised
def test_catch_from_pixels(algo):
    options = those_of(
        algo, {"v_min": -1, "v_max": 1, "n_atoms": 11, "target_update_interval": 200}
    )
    enough = lambda row, run: row.get("eval/return", 0) < 1  # noqa: E731
    options |= {"steps": 40_000, "eval_every": 2000, "eval_episodes": 40, "callback": enough}
    run = canter.train(algo, Catch, progress=False, **options)
    assert canter.evaluate(run.policy, Catch, episodes=50).returns.mean() == 1  # chance is −0.6


@pytest.mark.slow
@pytest.mark.optimised
def test_dreamer_catches_from_pixels():
    enough = lambda row, run: row.get("eval/return", 0) < 1  # noqa: E731
    options = {"steps": 12_000, "eval_every": 1000, "eval_episodes": 40, "callback": enough}
    run = canter.train("dreamer", Catch, progress=False, batch_size=8, imagined_steps=5, **options)
    assert canter.evaluate(run.policy, Catch, episodes=50).returns.mean() > 0.9


def test_an_iteration_copies_nothing_of_replays_size():
    algo = with_planned_schedules(DQN(buffer_size=10_000_000, prioritized_replay=True), 1)
    learner = learner_for(algo, Spec(Catch.observation_space, Catch.action_space), None)
    state = jax.eval_shape(partial(learner.init, algo), learner.weights_like, np.zeros(2, "u4"))
    step, arguments = jax.jit(learner.online_step, donate_argnums=1), (learner.rollout_like, None)
    compiled = step.lower(pack_hyperparameters(algo), state, *arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < algo.buffer_size


NAMED = {name for names in shipped("atari") for name in names.split()}
WITH_ATARI_PRESET = sorted(NAMED - {"*", "discrete_cql", "mat", "pd"})  # those that can play


def test_the_atari_preset_suits_every_algorithm_that_it_names():
    for name in WITH_ATARI_PRESET:
        algo = REGISTRY[name](**for_atari(name, REGISTRY[name].model_fields))
        assert algo.clip_reward == 1


@pytest.mark.parametrize("name", REGISTRY)
def test_every_algorithm_that_can_play_builds_from_the_atari_preset(name):
    source = SimpleNamespace(id="ALE/Pong-v5", fixed_size=None, preprocess="atari")
    algo, _, _ = resolve(REGISTRY[name], {}, source, "auto", bounded=False)
    if "discrete" in algo.about.actions and not {"agents", "text"} & {*algo.about.needs}:
        spec = Spec(gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(6))
        check_fit(algo, spec)
        assert weights_like(algo, spec).normalizer.obs is None


def test_a_game_starts_from_the_presets_length():
    source = SimpleNamespace(fixed_size=None, preprocess="atari")
    _, settings, preset = resolve(DQN, {}, source, "auto", bounded=False)
    assert (preset, settings.steps) == ("atari", 10_000_000)


@pytest.mark.slow
@pytest.mark.parametrize("algo", WITH_ATARI_PRESET)
def test_it_learns_from_pong_with_the_networks_of_its_preset(algo):
    short = {"max_episode_steps": 12}
    options = {"env_kwargs": short, "preset": "auto", "steps": 64, "batch_size": 4, "n_envs": 2}
    if needs(algo, "data"):
        teacher = train_small("dqn", PONG, **options).policy
        options["data"] = canter.record(teacher, PONG, episodes=2, env_kwargs=short)
    run = train_small(algo, PONG, net_arch=for_atari(algo, ["net_arch"])["net_arch"], **options)
    assert run.updates > 0


@pytest.mark.slow
def test_pong_trains_resumes_and_evaluates_through_the_same_preprocessing(tmp_path):
    options = {"steps": 96, "buffer_size": 200, "learning_starts": 32, "batch_size": 4}
    options |= {"env_kwargs": {"max_episode_steps": 30}, "log_every": 16, "eval_every": 0}
    canter.train("dqn", PONG, out=tmp_path, callback=stop_at(48), progress=False, **options)
    run = canter.resume(tmp_path, progress=False)
    assert (run.steps, run.config["preset"]) == (96, "atari")
    stored = read_arrays(tmp_path / "checkpoint.safetensors", "checkpoint")
    assert sum(x.nbytes for name, x in stored.items() if "replay" in name) < 2 * 200 * 84 * 84
    played = canter.evaluate(canter.load(tmp_path), PONG, episodes=1, max_episode_steps=30)
    assert played.lengths.tolist() == [30]


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("CartPole-v1", {"preset": "atari"}, "is for Atari games"),
        (PONG, {"env_kwargs": {"frameskip": 2}}, "skips the frames itself"),
        (lambda: gym.make("CartPole-v1"), {"preset": "atari"}, "atari"),
    ],
)
def test_the_preprocessing_is_refused_where_it_cannot_apply(env, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        canter.train("dqn", env, steps=8, **options)
