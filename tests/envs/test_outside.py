"""Other libraries as they really are, and refusals that name the way out."""

import select
import subprocess
import sys
from functools import partial
from unittest import mock

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from helpers import train_small

import canter
from canter.envs.factory import EnvFactory
from canter.runs import presets
from canter.system import processes as children
from canter.testing.jax_tasks import Drift
from canter.testing.subject import same_arrays, weights
from canter.testing.tasks import Faulty, Task


def test_jax_in_64_bits_trains_the_same_policy_and_the_user_keeps_them(tmp_path):
    class Precise(Task):
        def move(self, action):
            assert jnp.zeros(1).dtype == jnp.float64
            return super().move(action)

    usual = train_small("dqn", Drift).policy
    with jax.enable_x64(True):
        train_small("dqn", Drift, out=tmp_path)
        policy = canter.load(tmp_path)
        assert same_arrays(weights(policy), weights(usual))
        assert policy.value(np.zeros(2)) == usual.value(np.zeros(2))
        assert canter.evaluate(train_small("ppo", Precise).policy, Precise).lengths[0] == 5


def test_a_game_whose_state_is_no_method():
    assert train_small("ippo", "classic/rps-v2", steps=64).steps == 64


@pytest.mark.slow
def test_breakout_ends_for_a_policy_that_never_fires():
    with EnvFactory("ALE/Breakout-v5", preprocess="atari") as factory:
        (vec_env := factory.vec_env(1)).reset(0)
        assert any(vec_env.step(np.zeros(1, int)).terminated[0] for _ in range(500))
    assert presets.preprocessing("auto", "PongNoFrameskip-v4", None) == "atari"
    with EnvFactory("PongNoFrameskip-v4", preprocess="atari") as factory:
        assert factory.spec.observation_space.shape == (4, 84, 84)


def test_a_worker_times_out_without_what_windows_lacks(monkeypatch):
    monkeypatch.setattr(children, "SHOW_STACK", None)
    monkeypatch.setattr(children, "SECONDS_TO_CLOSE", 0.1)
    with EnvFactory(partial(Faulty, "hang", 1)) as factory:
        (vec_env := factory.vec_env(1, workers=1, timeout=1)).reset(0)
        monkeypatch.delattr(select, "poll")
        monkeypatch.setattr(children.Child.wait, "__defaults__", (0.1,))
        with pytest.raises(canter.CanterError, match=r"no answer in 1 s, and was ended\. If"):
            vec_env.step(np.zeros(1, int))


def test_on_windows_a_child_gets_its_pipes_as_handles_and_not_as_standard_input(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(children.os, "set_handle_inheritable", mock.Mock(), raising=False)
        patch.setattr(subprocess, "STARTUPINFO", dict, raising=False)
        patch.setattr(subprocess, "Popen", started := mock.Mock())
        children.Child(print).hang_up()
    (command,), keywords = started.call_args
    assert keywords["startupinfo"]["lpAttributeList"]["handle_list"] == [*map(int, command[-2:])]
    assert keywords["stdin"] == subprocess.DEVNULL


class Mission(Task):
    observation_space = spaces.Dict(view=Task.observation_space, mission=spaces.Text(9))


class Gymnax:
    observation_space = action_space = step = reset = step_env = reset_env = print


class Lonely(Task):
    count = 0

    def __init__(self):
        super().__init__()
        Lonely.count += 1
        assert Lonely.count == 1, "Connection 'default' is already active"


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (partial(canter.check, Mission), "To leave 'mission' out.*FilterObservation"),
        (partial(canter.check, Gymnax()), r"gymnax environment\. Write a canter\.JaxEnv"),
        (partial(canter.check, "Pusher-v4"), r"mujoco<3.*Use Pusher-v5"),
        (partial(canter.tune, "dqn"), "needs an environment"),
        (partial(train_small, "ppo", Lonely), "second copy.*one instance.*workers"),
    ],
)
def test_a_refusal_names_the_way_out(call, way_out):
    with pytest.raises(canter.CanterError, match=way_out):
        call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_log_whose_actions_ignore_its_masks(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    taxi = max(name for name in gym.registry if name.startswith("Taxi"))
    (env := minari.DataCollector(gym.make(taxi, max_episode_steps=6), record_infos=True)).reset(
        seed=0
    )
    for action in range(6):
        env.step(action)
    env.create_dataset("taxi-v0")
    with pytest.raises(canter.CanterError, match=r'columns=\{"masks": None\}'):
        canter.load_dataset("taxi-v0")
    assert canter.load_dataset("taxi-v0", columns={"masks": None}).n_transitions == 6
