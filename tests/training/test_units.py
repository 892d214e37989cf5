"""Units change nothing, and what a user sets or reads stays in theirs. See also the contract."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import C51, SAC, SQL
from canter.algos.common.atoms import atoms
from canter.algos.registry import find
from canter.core.boxes import BoxReading
from canter.core.units import Units
from canter.testing.crew import Crew
from canter.testing.guarantees.learning import OTHER_UNITS, learned_in
from canter.testing.logs import play
from canter.testing.subject import Subject
from canter.testing.tasks import Task

QUIET = {"progress": False, "eval_every": 0}


class Guess(gym.Env):
    """Pays 1 for saying whether `show` was given a 1 or a 0."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.high = int(self.np_random.integers(2))
        return self.observe(), {}

    def observe(self):
        space = self.observation_space
        return np.broadcast_to(self.show(self.high, self.np_random), space.shape).astype(
            space.dtype
        )

    def step(self, action):
        return self.observe(), float(action == self.high), True, False, {}


def guess(shape, dtype, show):
    low, high = (0, 255) if dtype == np.uint8 else (-np.inf, np.inf)
    return partial(Guess, spaces.Box(low, high, shape, dtype), show)


def prices(shape):
    return guess(shape, np.float32, lambda high, luck: luck.normal(30_000 + 200 * high, 50, shape))


BILLION = guess((1,), np.float64, lambda high, luck: 1e9 + high)


def always_right(policy, env):
    return canter.evaluate(policy, env, episodes=50).returns.min() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "said"),
    [
        (prices((8, 30, 5)), "(8, 30, 5), is read by dense layers, flattened, with each element"),
        (prices((12, 12, 2)), "(12, 12, 2), is read by a CNN with each element standardised"),
        (guess((9, 10, 1), np.uint8, lambda high, luck: high), "a CNN with each element"),
        (guess((1,), np.int32, lambda high, luck: 10**9 + high), ""),
    ],
)
def test_a_box_of_any_shape_and_type_is_scaled(env, said, capsys):
    run = canter.train("ppo", env, steps=1024, n_steps=16, eval_every=0)
    assert always_right(run.policy, env)
    assert said in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("shape", "dtype", "images", "custom_encoder", "is_image", "is_standardized"),
    [
        ((4, 84, 84), np.uint8, "auto", False, True, False),
        ((60, 80, 1), np.float32, "auto", False, True, True),
        ((8, 30, 5), np.float64, "auto", False, False, True),
        ((8, 30, 5), np.float64, "pixels", False, True, False),
        ((4, 84, 84), np.uint8, "none", False, False, True),
        ((16, 16, 3), np.uint8, "auto", True, True, False),
    ],
)
def test_which_boxes_are_images(shape, dtype, images, custom_encoder, is_image, is_standardized):
    reading, box = BoxReading(images, True, custom_encoder), spaces.Box(0, 1, shape, dtype)
    assert (reading.is_image(box), reading.is_standardized(box)) == (is_image, is_standardized)


@pytest.mark.slow
def test_float64_keeps_its_digits_in_training_resuming_loading_and_export(tmp_path):
    options = {"n_steps": 16, "out": tmp_path / "run"} | QUIET
    canter.train("ppo", BILLION, steps=512, **options)
    canter.resume(tmp_path / "run", env=BILLION, steps=1024, progress=False)
    policy = canter.load(tmp_path / "run")
    assert always_right(policy, BILLION)
    assert always_right(canter.train("ppo", BILLION, init=policy, steps=1, **QUIET).policy, BILLION)
    assert policy.export(tmp_path / "policy.onnx").inputs["obs"].dtype == "float64"
    model = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert model.run(["action"], {"obs": 1e9 + np.array([[0.0], [1.0]])})[0].tolist() == [0, 1]


def test_float64_that_float32_can_hold_is_exported_as_float32(tmp_path):
    env = guess((1,), np.float64, lambda high, luck: 20 + high)
    assert (
        train_small("dqn", env).policy.export(tmp_path / "m.onnx").inputs["obs"].dtype == "float32"
    )


@pytest.mark.parametrize("form", ["arrays", "own", "csv"])
def test_float64_keeps_its_digits_in_a_log(form, tmp_path):
    data = play(BILLION, teacher=lambda obs: (obs > 1e9).astype(int))
    if form == "own":
        data.save(data := tmp_path / "log")
    elif form == "csv":
        logged = data.arrays()
        rows = zip(logged["observations"][:, 0], logged["actions"], logged["rewards"], strict=True)
        lines = [f"{obs:.1f},{action},{reward},1" for obs, action, reward in rows]
        (data := tmp_path / "log.csv").write_text(
            "\n".join(["obs,action,reward,terminated", *lines])
        )
    run = canter.train("bc", data=data, steps=200, net_arch=[16], learning_rate=0.01, **QUIET)
    assert always_right(run.policy, BILLION)


def test_float64_keeps_its_digits_in_a_team():
    team = partial(Crew, (BILLION, guess((2,), np.float64, lambda high, luck: high - 1e10)), False)
    assert always_right(canter.train("mappo", team, steps=2048, n_steps=16, **QUIET).policy, team)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_sautes_penalty_follows_the_rewards(algo):
    learned = partial(learned_in, Subject(find(algo)), "discrete", saute=True)
    np.testing.assert_equal(learned(OTHER_UNITS), learned((1, 1, 1, 1)))


def test_an_amount_of_reward_that_is_given_scales_with_the_rewards():
    def learned(units):
        return learned_in(
            Subject(SQL), "discrete", units, ent_coef=0.3 * units[2], huber_delta=units[2]
        )

    np.testing.assert_equal(learned(OTHER_UNITS), learned((1, 1, 1, 1)))


def test_amounts_are_in_the_environments_units_unless_they_say_otherwise():
    units = Units(reward_scale=50.0, return_range=np.array([-2.0, 8.0]))
    assert SAC(ent_coef=10).in_units(units).ent_coef == 0.2
    assert SAC(ent_coef={"normalized": 10}).in_units(units).ent_coef == 10
    for given in (10.0, {"normalized": 10.0}, "auto"):
        assert SAC(ent_coef=given).model_dump(mode="json")["ent_coef"] == given
    with pytest.raises(canter.CanterError, match="greater than or equal to 0"):
        SAC(ent_coef={"normalized": -1})


@pytest.mark.parametrize(
    ("given", "ends"),
    [
        ({}, (-3, 9)),
        ({"v_min": 0}, (0, 9)),
        ({"v_max": -250}, (-6, -5)),
        ({"v_min": 500}, (10, 11)),
    ],
)
def test_the_atoms_lie_a_tenth_beyond_the_returns_seen(given, ends):
    support = atoms(C51(**given).in_units(Units(50.0, np.array([-2.0, 8.0]))))
    assert (support[0], support[-1]) == pytest.approx(ends)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "kind"), [("c51", "discrete"), ("d4pg", "continuous")])
def test_the_atoms_reach_the_value_of_a_task_that_a_time_limit_cuts(algo, kind):
    class Salary(Task):
        def move(self, action):
            return 17.0, False, self.t == 5

    options = {"gamma": 0.95, "tau": 0.5, "learning_rate": 0.01, "target_update_interval": 4}
    run = train_small(
        algo, partial(Salary, kind), steps=3000, **Subject(find(algo)).those_of(options)
    )
    assert run.policy.value([0, 0]) == pytest.approx(17 / 0.05, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["iql", "crr"])
def test_advantage_weights_prefer_the_better_actions_however_small_the_reward(algo):
    actions = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
    data = canter.Dataset.from_arrays(
        np.zeros((2000, 1)),
        actions,
        0.01 * actions[:, 0],
        terminated=np.ones(2000),
        action_space=(-1, 1),
    )
    run = canter.train(algo, data=data, steps=1500, net_arch=[16], learning_rate=0.01, **QUIET)
    assert run.policy.act([0])[0] > 0.6  # cloning gives 0
