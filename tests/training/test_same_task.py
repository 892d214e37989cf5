"""A policy meets the task that it was trained on, and a change of task is never silent."""

import json
from argparse import Namespace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from helpers import train_small
from logs import bandit
from typer.testing import CliRunner

import canter
from canter.cli.main import app
from canter.core.names import is_named
from canter.envs.factory import EnvFactory
from canter.system.fingerprints import fingerprint
from canter.testing.crew import Crew
from canter.testing.tasks import Task

EVALUATING = {"eval_every": 32, "eval_episodes": 1, "steps": 64}


class Scaled(Task):
    def __init__(self, scale=1, verbose=False, prices=None):
        super().__init__()
        self.scale = scale

    def move(self, action):
        return float(self.scale), False, self.t == 5


@pytest.fixture
def trained(tmp_path):
    options = {"env_kwargs": {"scale": 100}, "max_episode_steps": 4, "eval_env": Scaled}
    return train_small("dqn", Scaled, out=tmp_path, **options | EVALUATING)


def test_its_own_environment_gets_the_stored_keywords_and_limit(trained):
    policy = canter.load(trained.path)

    def earned(env, **keywords):
        return canter.evaluate(policy, env, episodes=1, **keywords).returns.item()

    assert trained.metrics[-1]["eval/return"] == 400
    assert earned(Scaled) == earned(Scaled, env_kwargs={"verbose": True}) == 400
    assert earned(Scaled, env_kwargs={"scale": 2}, max_episode_steps=5) == 10
    assert earned(lambda: Scaled()) == 5
    assert canter.record(policy, Scaled, episodes=1).returns.tolist() == [400]
    command = ["eval", str(trained.path), "--trust", "--env-arg", "verbose=True", "--json"]
    assert json.loads(CliRunner().invoke(app, command).stdout)["return_mean"] == 400


@pytest.mark.parametrize(
    ("name", "stored", "same"),
    [
        ("plant:Boiler", "__main__:Boiler", True),
        ("plant:Boiler", "plant.models:Boiler", True),
        ("Boiler-v0", "plant:Boiler-v0", True),
        ("plant.new:Boiler", "plant.old:Boiler", False),
        ("plant:Boiler", "plant:Kettle", False),
    ],
)
def test_an_environment_is_known_under_any_of_its_names(name, stored, same):
    assert is_named(name, stored) == same


def test_another_partial_keeps_its_own_keywords():
    own, other = partial(Scaled, verbose=True), partial(Scaled, scale=5)
    policy = train_small("dqn", own, env_kwargs={"scale": 100}).policy
    assert canter.evaluate(policy, partial(Scaled, verbose=True)).returns[0] == 500
    with pytest.warns(UserWarning, match="does not get the stored env_kwargs"):
        assert canter.evaluate(policy, other).returns[0] == 25


def test_a_keyword_that_json_cannot_hold_is_asked_for_and_the_others_are_kept(tmp_path):
    run = train_small("dqn", Scaled, env_kwargs={"scale": 3, "prices": np.ones(2)}, out=tmp_path)
    assert canter.evaluate(run.policy, Scaled).returns[0] == 15
    with pytest.raises(canter.CanterError, match="prices was not stored, as JSON cannot hold it"):
        canter.evaluate(canter.load(tmp_path), Scaled)
    again = canter.evaluate(canter.load(tmp_path), Scaled, env_kwargs={"prices": np.ones(2)})
    assert again.returns[0] == 15


def test_resuming_merges_keywords_records_the_change_and_judges_the_best_anew(trained, capsys):
    resume = partial(canter.resume, trained.path, trust=True)
    run = resume(steps=96, env_kwargs={"verbose": True})
    assert run.config["env_kwargs"] == {"scale": 100, "verbose": True}
    run = resume(steps=128, env_kwargs={"scale": 1})
    assert "From step 96, env_kwargs.scale is 1; it was 100." in capsys.readouterr().err
    stored = json.loads((trained.path / "config.json").read_text())["changes"]
    assert stored[1] == {"step": 96, "name": "env_kwargs.scale", "before": 100, "after": 1}
    assert canter.load(trained.path, which="best").batched.weights.steps[1] == 128
    assert not any("fell" in text for text in run.warnings)
    assert "was changed in resuming" in str(canter.report(run))
    assert resume(steps=160).config["changes"] == stored


@pytest.mark.parametrize(
    ("wrapper", "keywords", "length"),
    [(wrappers.MaxAndSkipObservation, {"skip": 4}, 50), (wrappers.TimeAwareObservation, {}, 200)],
)
def test_an_id_with_wrappers_has_the_episodes_that_gymnasium_gives(
    wrapper, keywords, length, monkeypatch
):
    entry = gym.envs.registration.EnvSpec(
        "Wrapped-v0",
        gym.spec("Pendulum-v1").entry_point,
        max_episode_steps=200,
        additional_wrappers=(wrapper.wrapper_spec(**keywords),),
    )
    monkeypatch.setitem(gym.registry, entry.id, entry)
    assert canter.check(entry.id, steps=400).lengths["mean"] == length


class Misnamed(Task):
    def valid_action_mask(self):
        return np.ones(4, bool)


class MisnamedInfo(Task):
    def info(self):
        return {"legal_actions": [0]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "named"),
    [
        (lambda: wrappers.NormalizeObservation(Task()), "NormalizeObservation .* not saved"),
        (lambda: wrappers.NormalizeReward(Task()), "NormalizeReward .* not saved"),
        (
            lambda: wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([Task])),
            "NormalizeObservation .* not saved",
        ),
        (lambda: gym.vector.SyncVectorEnv([MisnamedInfo]), "'legal_actions'"),
        (partial(Crew, (MisnamedInfo, MisnamedInfo)), "'legal_actions'"),
        (Misnamed, r"valid_action_mask\(\), which Canter does not call"),
        (MisnamedInfo, "'legal_actions', which Canter does not obey"),
    ],
)
def test_what_canter_will_not_keep_or_obey_is_named_before_training(env, named):
    with pytest.warns(UserWarning, match=named):
        train_small("vdn" if isinstance(env, partial) else "dqn", env, steps=32, n_envs=1)


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_first_cost_of_integer_zero_does_not_round_the_others(mode):
    class Costing(Task):
        def __init__(self, cost):
            super().__init__()
            self.info = lambda: {"cost": cost}

    makers = [partial(Costing, cost) for cost in (0, 0.5)]
    with EnvFactory(gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)) as source:
        (pool := source.vec_env(2)).reset(0)
        assert [pool.step(np.zeros(2, int)).cost.tolist() for _ in range(5)] == [[0, 0.5]] * 5


def test_a_time_limit_that_is_only_declared_does_not_hang_evaluation(trained, monkeypatch):
    class Endless(Task):
        max_episode_steps = 20

        def move(self, action):
            return 0.0, False, False

    monkeypatch.setattr("canter.evaluation.evaluating.DEFAULT_EPISODE_STEPS", 100)
    with pytest.warns(UserWarning, match="does not enforce its limit of 20"):
        assert canter.evaluate(trained.policy, Endless, episodes=1).lengths.tolist() == [100]


def test_fingerprints_tell_apart_what_differs_and_ignore_what_use_changes():
    def making(scale):
        return lambda: Scaled(scale)

    alike = making(1), making(2), lambda: Scaled(3), lambda: Scaled(4), partial(Scaled, 5)
    alike += partial(Scaled, 6), Scaled(7), Scaled(8), making(np.ones(9)), making(np.zeros(9))
    alike += tuple(making(Namespace(scale=scale)) for scale in (1, 2))
    alike += tuple(wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1", g=g)) for g in (2, 9))
    assert len(set(map(fingerprint, alike))) == len(alike)
    (used := Scaled(7)).reset()
    assert [fingerprint(used), fingerprint(making(1))] == [*map(fingerprint, (alike[6], alike[0]))]


@pytest.mark.slow
def test_a_report_keeps_two_lambdas_and_two_data_sets_apart(tmp_path):
    for seed, scale in enumerate([1, 1, 2]):
        env, data = lambda scale=scale: Scaled(scale), bandit(np.zeros(9), np.full(9, scale))
        train_small("dqn", env, seed=seed, out=tmp_path / f"online{seed}", **EVALUATING)
        train_small("bc", None, data=data, seed=seed, out=tmp_path / f"offline{seed}", steps=2)
    found = sorted((entry["algo"], entry["seeds"]) for entry in canter.report(tmp_path).summary)
    assert found == [("bc", [0, 1]), ("bc", [2]), ("dqn", [0, 1]), ("dqn", [2])]


@pytest.mark.slow
def test_a_sweep_does_not_go_on_with_a_changed_file(tmp_path):
    bandit(np.zeros(9), np.zeros(9)).save(file := tmp_path / "log")
    sweep = partial(canter.sweep, "bc", data=file, steps=2, net_arch=[4], out=tmp_path / "sweep")
    assert not sweep(seeds=[0]).failed
    bandit(np.zeros(9), np.ones(9)).save(file)
    with pytest.raises(
        canter.CanterError, match=r"begun with data .*log., which has changed since"
    ):
        sweep(seeds=[0, 1])
