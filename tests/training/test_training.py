import re
import signal
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import train_small
from tasks import Counter

import canter
from canter.algos import DQN, SAC
from canter.algos.registry import REGISTRY, find
from canter.core.experience import Obs, Step
from canter.core.spec import Spec
from canter.engine.episodes import Episodes
from canter.envs.pettingzoo.registered import pettingzoo_entry
from canter.runs import presets
from canter.runs.config import resolve
from canter.testing.jax_tasks import Drift
from canter.testing.subject import same_arrays, weights
from canter.testing.tasks import Follow, Task


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "updates"),
    [
        ({}, (192 - 40) // 4),
        ({"gradient_steps": 3}, 3 * (192 - 40) // 4),
        ({"gradient_steps": -1}, 192 - 40),
        ({"n_envs": 1, "train_freq": "episode", "gradient_steps": -1}, 192 - 39),
        ({"n_envs": 1, "train_freq": "episode"}, (192 - 39) // 3),
    ],
)
def test_the_number_of_updates(options, updates):
    run = train_small("dqn", Counter, **options)
    assert (run.steps, run.updates) == (192, updates)


def test_a_callback_sees_each_row_and_can_stop_the_run(tmp_path):
    seen = []

    def callback(row, run):
        seen.append((row, run.steps, run.policy))
        return None if row["step"] < 120 else np.False_

    line = {"kind": "linear", "start": 1, "end": 0.1}
    options = {
        "steps": 200,
        "log_every": 20,
        "eval_every": 100,
        "epsilon": line,
        "learning_rate": 0.001,
    }
    run = train_small("dqn", Counter, callback=callback, out=tmp_path, **options)
    assert [row for row, _, _ in seen] == run.metrics
    assert [steps for _, steps, _ in seen] == [20, 40, 60, 80, 100, 120]
    row = dict(run.metrics[4])
    assert row.pop("loss/q") > 0
    assert row.pop("eval/value") == pytest.approx(seen[4][2].value([0]), abs=1e-5)
    episode = {"return": 3, "cost": 6, "length": 3}
    expected = {f"{when}/{name}": x for when in ("train", "eval") for name, x in episode.items()}
    expected |= {"eval/return_std": 0, "eval/discounted_return": 1 + 0.99 + 0.99**2}
    expected |= {"step": 100, "updates": 15, "epsilon": 0.55, "learning_rate": 0.001}
    assert row == pytest.approx(expected)
    assert not run.interrupted
    assert weights(seen[2][2])["steps"].tolist() == [0, 60]  # later training left it alone
    assert same_arrays(weights(run.policy), weights(canter.load(tmp_path)))


def test_ctrl_c_in_the_middle_of_a_rollout_saves_and_returns(tmp_path):
    class Interrupted(Task):
        calls = 0

        def move(self, action):
            self.calls += 1
            if self.calls == 51:
                signal.raise_signal(signal.SIGINT)
            return super().move(action)

    handler = signal.getsignal(signal.SIGINT)
    run = train_small("dqn", Interrupted(), n_envs=1, out=tmp_path)
    assert (run.interrupted, run.steps) == (True, 50)
    assert same_arrays(weights(run.policy), weights(canter.load(tmp_path)))
    assert signal.getsignal(signal.SIGINT) is handler


def test_an_error_in_a_callback_is_raised_after_saving(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train_small("dqn", Task, out=tmp_path, callback=lambda row, run: 1 / (row["step"] - 60))
    assert weights(canter.load(tmp_path))["steps"].tolist() == [0, 60]


def test_nothing_is_written_without_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train_small("dqn", Task).path is None
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_progress_in_a_log_is_plain_lines(capsys):
    options = {"steps": 400, "learning_starts": 40, "eval_every": 200, "eval_episodes": 1}
    canter.train("sac", "Pendulum-v1", **options)
    out, err = capsys.readouterr()
    assert out == ""
    assert "tuned preset" in err
    assert "JAX port of Pendulum-v1" in err
    assert re.search(r"^400/400  return \S+  eval \S+  [\d,]+ steps/s  0:00:00 left$", err, re.M)
    assert not set("\r\x1b") & set(err)


@pytest.mark.slow
def test_init_starts_from_a_saved_policy(tmp_path):
    first = train_small("dqn", Follow, out=tmp_path)
    second = train_small("dqn", Follow, init=tmp_path, seed=1, learning_rate=0)
    before, after = (
        {name: x for name, x in weights(run.policy).items() if name.startswith("model.")}
        for run in (first, second)
    )
    assert same_arrays(before, after)
    assert weights(second.policy)["normalizer.obs.samples"] == first.steps + second.steps
    with pytest.raises(canter.CanterError, match=r"another architecture.*Leave out the options"):
        train_small("dqn", Follow, init=first.policy, net_arch=(8,))


def resolved(algo, env, preset="auto", bounded=False, **given):
    spec = Spec(gym.spaces.Discrete(2), gym.spaces.Discrete(2))
    source = SimpleNamespace(id=env, fixed_size=None, preprocess=None, spec=spec)
    return resolve(find(algo), given, source, preset, bounded=bounded)


def test_given_options_win_over_a_preset():
    tuned = presets.shipped("sac")["tuned"]["Pendulum-v1"]
    algo, settings, name = resolved("sac", "Pendulum-v1", gamma=0.5)
    assert (name, algo.gamma, algo.batch_size) == ("tuned", 0.5, tuned["batch_size"])
    assert settings.steps == tuned["steps"]
    assert resolved("sac", "Pendulum-v1", "none")[::2] == (SAC(), "none")
    with pytest.raises(canter.CanterError, match="no reference preset for dqn"):
        resolved("dqn", "CartPole-v1", "reference")


@pytest.mark.slow
def test_a_typed_config_counts_as_given_options():
    config = canter.train(SAC(gamma=0.5), "Pendulum-v1", steps=4, learning_starts=1).config
    assert (config["gamma"], config["net_arch"]) == (0.5, [64, 64])


@pytest.mark.parametrize("algo", REGISTRY)
def test_each_tuned_preset_is_valid(algo):
    tuned = presets.shipped(algo).get("tuned", {})
    assert all(resolved(algo, env)[2] == "tuned" for env in tuned)
    assert all(env in gym.registry or pettingzoo_entry(env) for env in tuned)


def test_a_task_without_a_preset_has_the_defaults_or_on_request_the_first_releases_settings():
    assert resolved("ppo", "CartPole-v1")[::2] == (find("ppo")(), "none")
    with pytest.raises(canter.CanterError, match=r"no tuned preset for ppo.*Leave preset out"):
        resolved("ppo", "CartPole-v1", "tuned")
    algo, settings, _ = resolved("ppo", "CartPole-v1", "format-1/tuned")
    assert (algo.n_steps, algo.log_std_init, settings.steps) == (64, 0, 150_000)


@pytest.mark.parametrize(
    ("env", "own"),
    [
        ("Pendulum-v1", (50_000, 0.98, 1e-3, 200_000)),
        ("LunarLanderContinuous-v3", (500_000, 0.99, 7e-4, 1_000_000)),
    ],
)
@pytest.mark.parametrize(("bounded", "distribution"), [(False, "tanh"), (True, "truncated")])
def test_the_reference_preset(env, own, bounded, distribution):
    algo, settings, _ = resolved("sac", env, "reference", bounded)
    steps, gamma, learning_rate, buffer_size = own
    assert (settings.steps, settings.eval_every, settings.eval_episodes) == (steps, 5000, 10)
    assert dict(algo) == dict(
        SAC(
            gamma=gamma,
            learning_rate=learning_rate,
            buffer_size=buffer_size,
            net_arch=(400, 300),
            activation_fn="relu",
            batch_size=256,
            tau=0.005,
            ent_coef="auto",
            ent_coef_init=1,
            learning_starts=10_000,
            norm_reward=True,
            norm_obs=False,
            train_freq="episode",
            gradient_steps=-1,
            distribution=distribution,
        )
    )


def test_names_of_algorithms():
    assert find("DQN") is find("dqn_command") is DQN
    with pytest.raises(canter.CanterError, match="Did you mean 'ppo'"):
        canter.train("pppo", "CartPole-v1")


class Average(canter.agent.Online):
    """An algorithm from outside the package: it acts at random, and learns the mean reward."""

    about: ClassVar = canter.agent.About("average", "own", "none", ("discrete",))
    horizon: ClassVar = 6
    rate: float = 0.5

    def build(self, spec, key):
        return jnp.zeros(())

    def init(self, model):
        return AverageState(model)

    def act(self, model, memory, obs, key, clock, *, explore):
        return canter.agent.Decision(jax.random.randint(key, (len(obs.value), 1), 0, 4))

    def value(self, model, memory, obs):
        return jnp.full(len(obs.value), model)

    def phases(self):
        def update(state, rollout, key, clock):
            error = rollout.reward.mean() - state.model
            state = AverageState(state.model + self.rate * error)
            return canter.agent.Update(state, {"loss/mean": error**2})

        return (canter.agent.Phase("learn", update, canter.agent.Fresh()),)


class AverageState(NamedTuple):
    model: jax.Array


def test_an_algorithm_of_ones_own_trains_resumes_and_loads(tmp_path):
    run = canter.train(Average(), Counter, steps=12, out=tmp_path, progress=False)
    assert run.policy.value([0]) == pytest.approx(0.75)
    with pytest.raises(canter.CanterError, match="Pass it again as algo="):
        canter.load(tmp_path)
    canter.resume(tmp_path, steps=18, algo=Average, env=Counter, progress=False)
    assert canter.load(tmp_path, algo=Average).value([0]) == pytest.approx(0.875)


def test_the_record_of_a_team_gives_the_mean_over_agents():
    reward, no = jnp.array([[[1.0, 1.0]], [[0.0, 3.0]]]), jnp.zeros((2, 1, 2), bool)
    obs = Obs(reward, alive=reward > 0)
    rollout = Step(obs, reward, reward, 2 * reward, obs, no, no, jnp.array([[False], [True]]))
    _, ended, _ = Episodes.starting(rollout).accumulate(rollout, reward, 0.9)
    assert ended.tolist() == [2.5, 5, 2, 1]


def test_a_run_too_short_to_learn_says_so():
    with pytest.warns(UserWarning, match="Nothing is learned in 20 steps"):
        train_small("dqn", Drift, steps=20)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_envs": 10**9}, "it holds at most"),
        ({"n_envs": 10**6}, "at most 10,000 copies"),
        ({"out": 5}, "5 is not a path"),
    ],
)
def test_keywords_that_cannot_work(options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("ppo", Task, **options)
