import re
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from tasks import Counter
from teams import Staggered

import canter
from canter.testing.jax_tasks import MaskedDrift
from canter.testing.tasks import Bounded, Everything, Faulty, Masked, Task, numpy_rule


@pytest.mark.parametrize("in_a_vector", [False, True])
def test_what_a_known_task_shows(in_a_vector):
    found = canter.check(
        gym.vector.SyncVectorEnv([Counter] * 2) if in_a_vector else Counter, steps=30
    )
    assert (found.steps, found.episodes, found.terminated) == (30, 10, 10)
    assert [x["mean"] for x in (found.returns, found.costs, found.lengths)] == [3, 6, 3]
    assert (found.observations, found.legal_share) == ({"observation": (0, 2 + in_a_vector)}, None)
    assert found.checked != in_a_vector
    assert {"dqn", "ppo"} <= set(found.algorithms["online"])
    assert not {"sac", "mappo", "prompt_pg", "ppo_lag", "bc"} & set(found.algorithms["online"])
    assert ("ppo_lag" in found.algorithms["cost_limit"], "bc" in found.algorithms["data"]) == (
        True,
        True,
    )


@pytest.mark.parametrize(("env", "bounds"), [(Masked, None), (Bounded, numpy_rule)])
def test_neither_play_nor_gymnasiums_checker_takes_an_illegal_action(env, bounds):
    assert canter.check(env, bounds=bounds, steps=100).warnings == []


def test_masks_images_teams_and_jax():
    found = canter.check(MaskedDrift, steps=20)
    assert (found.legal_share, found.backend, found.checked) == (0.5, "compiled", False)
    assert (
        "mbsac" not in canter.check(partial(Everything, "continuous"), steps=5).algorithms["online"]
    )
    team = canter.check(Staggered, steps=10)
    assert (team.returns["mean"], team.cost, team.algorithms["cost_limit"]) == (3.5, None, [])
    assert ("qmix" in team.algorithms["online"], "b: Discrete(2)" in str(team)) == (True, True)


def test_what_hinders_learning_is_named():
    class Careless(Task):
        observation_space = spaces.Box(0, 1, (1,))

        def show(self):
            return np.random.uniform(500, 600, 1)

        def move(self, action):
            return 0.0, False, False

    said = " ".join(canter.check(Careless, steps=50).warnings)
    for part in (
        "Gymnasium: ",
        "passed the limits",
        "Every reward was 0",
        "No episode",
    ):
        assert part in said


@pytest.mark.parametrize(
    ("env", "keywords", "command"),
    [
        ("CartPole-v1", {}, "canter train ppo CartPole-v1 --steps 200000"),
        (
            "MountainCar-v0",
            {},
            "canter train dqn MountainCar-v0 --steps 100000 --set noise_correlation=0.95",
        ),
        (
            "Pendulum-v1",
            {"bounds": "pendulum-stabilize", "env_kwargs": {"g": 9.5}},
            "canter train ppo Pendulum-v1 --env-arg g=9.5 --bounds pendulum-stabilize --steps .*",
        ),
        (
            "PointCircle-v0",
            {},
            r"canter train ppo_lag PointCircle-v0 --cost-limit [\d.]+ --steps 200000",
        ),
        (Staggered, {}, "canter train mappo teams:Staggered --steps 1000000"),
        (lambda: gym.make("CartPole-v1"), {}, r'canter.train\("ppo", env, steps=200000\)'),
    ],
)
def test_it_ends_with_the_command_to_try_first(env, keywords, command, monkeypatch):
    monkeypatch.setattr(
        "canter.evaluation.checking.SLOW", 0
    )  # so that a busy machine changes nothing
    report = str(canter.check(env, steps=300, **keywords))
    assert re.search(f"Try first:\n  {command}$", report), report


def test_a_slow_environment_is_given_a_learner_with_replay(monkeypatch):
    monkeypatch.setattr("canter.evaluation.checking.SLOW", np.inf)
    found = canter.check("Pendulum-v1", env_kwargs={"g": 9}, steps=10)
    assert found.command.startswith("canter train sac ")


def test_what_would_stop_training_raises():
    with pytest.raises(canter.CanterError, match=r"reward .* is NaN"):
        canter.check(partial(Faulty, "reward", 5))
