"""What reaches replay and the logs from each kind of environment."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from helpers import train_small
from jax_tasks import Clockwork
from tasks import Counter

import canter
from canter.system.files import read_arrays
from canter.testing.jax_tasks import Drift
from canter.testing.subject import same_arrays, weights
from canter.testing.tasks import Bounded, Everything, Faulty, Masked, Task, numpy_rule

every_mode = pytest.mark.parametrize("mode", AutoresetMode)


def vector(make, mode, size=2):
    return SyncVectorEnv([make] * size, autoreset_mode=mode)


def stored(folder):
    arrays = read_arrays(folder / "checkpoint.safetensors", "checkpoint")
    steps = {n.removeprefix("replay.steps."): x for n, x in arrays.items() if "replay.steps" in n}
    real = steps.get("obs.alive", slice(None))
    return {name: x[real] for name, x in steps.items()}, arrays


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_only_true_transitions_are_kept_and_counted(mode, ending, tmp_path):
    make = partial(Counter, ending=ending)
    env = make if mode is None else vector(make, mode)
    run = train_small("dqn", env, steps=96, out=tmp_path, norm_obs=True, norm_reward=True, gamma=1)
    steps, arrays = stored(tmp_path)
    fields = "obs.value", "next_obs.value", "reward", "cost", ending, "last"
    rows, counts = np.unique(np.c_[*(steps[f] for f in fields)], axis=0, return_counts=True)
    assert rows.tolist() == [[0, 1, 1, 2, 0, 0], [1, 2, 1, 2, 0, 0], [2, 3, 1, 2, 1, 1]]
    assert counts.tolist() == [32] * 3
    assert (steps["terminated"] ^ steps["truncated"] == steps["last"]).all()
    assert (
        run.steps == arrays["normalizer.obs.samples"] == arrays["normalizer.returns.samples"] == 96
    )
    assert arrays["normalizer.obs.mean"] == pytest.approx(1)
    assert arrays["normalizer.returns.mean"] == pytest.approx(2)
    ended = [row for row in run.metrics if "train/return" in row]
    assert {(r["train/return"], r["train/length"], r["train/cost"]) for r in ended} == {(3, 3, 6)}


@every_mode
def test_evaluation_on_a_vector_environment(mode):
    policy = train_small("dqn", Counter).policy
    result = canter.evaluate(policy, vector(Counter, mode), episodes=5)
    assert np.c_[result.returns, result.costs, result.lengths].tolist() == [[3, 6, 3]] * 5


@pytest.mark.slow
@every_mode
@pytest.mark.parametrize(("kind", "where"), [("multi_discrete", "info"), ("discrete", "method")])
def test_masks_from_a_vector_environment(mode, kind, where, tmp_path):
    train_small("dqn", vector(partial(Masked, kind, where), mode), out=tmp_path)
    steps, _ = stored(tmp_path)
    assert not steps["obs.mask"].all()
    assert steps["next_obs.mask"][steps["terminated"]].all()


def test_an_asynchronous_vector_environment():
    env = AsyncVectorEnv([Counter] * 2, context="spawn")
    assert {row.get("train/return", 3) for row in train_small("dqn", env).metrics} == {3}
    assert not env.closed  # it is the user's
    env.close()


@pytest.mark.slow
@pytest.mark.parametrize("where", ["obs", "method"])
def test_masks_in_the_other_places(where, tmp_path):
    run = train_small("dqn", partial(Masked, where=where), out=tmp_path, eval_every=100)
    assert not stored(tmp_path)[0]["obs.mask"].all()
    assert run.policy.act(Masked(where=where).reset(seed=0)[0], mask=[0, 0, 1, 0]) == 1


@pytest.mark.slow
def test_images_stay_bytes_in_replay(tmp_path):
    train_small("dqn", Everything, out=tmp_path, steps=48)
    arrays = read_arrays(tmp_path / "checkpoint.safetensors", "checkpoint")
    assert arrays["replay.images.frames.0"].dtype == np.uint8


@pytest.mark.slow
def test_a_policy_learns_from_pixels():
    class Spot(Task):
        observation_space = spaces.Box(0, 255, (12, 12, 1), np.uint8)

        def move(self, action):
            return float(action == self.side), True, False

        def show(self):
            image, self.side = np.zeros((12, 12, 1), np.uint8), int(self.np_random.integers(2))
            image[self.np_random.integers(12), 6 * self.side : 6 * self.side + 6] = 255
            return image

    env = partial(Spot, spaces.Discrete(2))
    policy = train_small("dqn", env, steps=1500).policy
    assert canter.evaluate(policy, env, episodes=50).returns.mean() == 1


def test_both_backends_learn_the_same_from_the_same_experience():
    compiled, host = (
        weights(train_small("dqn", Clockwork(), backend=backend).policy)
        for backend in ("compiled", "host")
    )
    for name in compiled:
        np.testing.assert_allclose(compiled[name], host[name], atol=1e-5)


class HomeMade:
    """No base class, lists, a reused array, the global generator, and a six-value step."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.state = np.array([0, np.random.rand()])
        return self.state.tolist(), None

    def step(self, action):
        self.state[0] += [1, 1][action]
        return self.state, np.array([1]), True, int(self.state[0] == 3), np.False_, {}


def test_the_liberties_of_a_home_made_environment(tmp_path):
    np.random.seed(5)
    run = train_small("dqn", HomeMade, out=tmp_path, eval_every=100)
    assert np.random.rand() == np.random.RandomState(5).rand()
    steps, _ = stored(tmp_path)
    assert (steps["next_obs.value"] - steps["obs.value"] == [1, 0]).all()
    assert (run.metrics[-1]["eval/return"], run.metrics[-1]["eval/cost"]) == (3, 3)
    assert same_arrays(weights(run.policy), weights(train_small("dqn", HomeMade).policy))


def test_a_registered_environment_keeps_its_time_limit_and_keywords():
    gym.register("test/HomeMade-v0", lambda **kwargs: Counter(**kwargs), max_episode_steps=2)
    run = train_small("dqn", "test/HomeMade-v0", env_kwargs={"ending": "never"}, eval_every=100)
    assert (run.metrics[-1]["eval/length"], run.metrics[-1]["train/length"]) == (2, 2)


def test_an_instance_is_one_copy_and_is_not_evaluated():
    run = canter.train("dqn", Counter(), steps=20, learning_starts=5, progress=False)
    assert (run.config["n_envs"], run.config["eval_every"]) == (1, 0)
    with pytest.raises(canter.CanterError, match="n_envs is 2, but the environment given has 1"):
        train_small("dqn", Counter())
    with pytest.raises(canter.CanterError, match="eval_every needs an eval_env"):
        train_small("dqn", Counter(), n_envs=1, eval_every=10)


@pytest.mark.parametrize("field", ["reward", "observation", "cost"])
def test_a_bad_number_names_the_copy_the_step_and_the_field(field):
    copies = iter(range(8))
    env = lambda: Faulty(field, at=50 if next(copies) == 3 else -1)  # noqa: E731
    with pytest.raises(canter.CanterError, match=f"step 50 of each.*{field} from environment 3"):
        train_small("dqn", env, n_envs=8, steps=1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("reward", "step 50 of each.*reward .* is NaN"),
        ("cost", "step 50 of each.*cost .* is NaN"),
        ("observation", "step 50 of each.*observation .* is NaN"),
        ("mask", "step 51 of each.*allows no action"),
    ],
)
def test_a_fault_inside_the_compiled_loop_is_named(fault, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("dqn", Clockwork(fault=fault))


def changed(base=Task, **members):
    return type("Changed", (base,), members)


SHARED = Task()


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("CartPole-v9", "Did you mean 'CartPole-v[01]'"),
        ("no_such_module:Env", "Cannot import 'no_such_module'"),
        (42, "is not an environment"),
        (lambda: SHARED, "the same environment twice"),
        (lambda: 1 / 0, "Making the environment raised ZeroDivisionError"),
        (changed(observation_space=spaces.Text(5)), "observation space is a .*Text"),
        (changed(observation_space=spaces.Dict()), "an empty Dict"),
        (partial(Task, spaces.Box(0, 5, (1,), int)), "Use Discrete or MultiDiscrete"),
        (partial(Task, spaces.MultiBinary(20)), "ppo and bc choose each part separately"),
        (changed(reset=lambda self, seed: np.zeros(2)), r"must return \(observation, info\)"),
        (changed(step=lambda self, a: (np.zeros(2), 0, False, {})), "returned 4 values"),
        (changed(show=lambda self: np.zeros(3)), r"has the shape \(3,\)"),
        (changed(show=lambda self: None), "observation is None"),
        (changed(show=lambda self: 4, observation_space=spaces.Discrete(4)), "holds 4"),
        (changed(step=lambda self, a: (self.obs, [1, 2], 0, 0, {})), "reward must be one number"),
        (changed(info=lambda self: {"action_mask": [1, 1]}), "has 2 entries"),
        (changed(info=lambda self: {"action_mask": [0, 2, 3, 1]}), "1 for legal"),
        (changed(info=lambda self: {"action_mask": [self.t < 2] * 4}), "allows no action"),
        (changed(info=lambda self: {} if self.t else {"action_mask": [1] * 4}), "mask is missing"),
        (partial(Faulty, "raise"), r"raised in step: RuntimeError: the simulator.*tasks.py, line"),
        (changed(Drift, step=lambda self, s, a, key: (s, 0.0)), "must return a canter.JaxStep"),
        (changed(Drift, observe=lambda self, s: np.array(s["x"])), "JAX cannot trace"),
    ],
)
def test_unsuitable_environments(env, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("dqn", env)


@pytest.mark.slow
@every_mode
def test_copies_that_are_no_longer_scored_still_obey_the_bounds(mode):
    class Uneven(Bounded):
        def move(self, action):
            return super().move(action)[0], self.np_random.random() < 0.2, False

    policy = train_small("sac", Bounded, bounds=numpy_rule).policy
    assert len(set(canter.evaluate(policy, vector(Uneven, mode, 4), episodes=10).lengths)) > 1
