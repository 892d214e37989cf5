import numpy as np
import pytest
from helpers import train_small

import canter
from canter.envs.factory import EnvFactory
from canter.testing.subject import same_arrays, weights
from canter.testing.tasks import Task


def test_an_ending_keeps_its_true_last_observation_and_leaves_no_filler():
    with EnvFactory("CartPole-v1", {"max_episode_steps": 12}) as factory:
        vec_env = factory.envpool(2, threads=1)
        obs, ended = vec_env.reset(0), set()
        for tick in range(40):
            outcome = vec_env.step(np.array([1, tick % 2]))  # the first falls, the second balances
            moved = outcome.next_obs.value[:, 0] - obs.value[:, 0]
            assert moved == pytest.approx(0.02 * obs.value[:, 1], abs=1e-6)
            assert outcome.reward.tolist() == [1, 1]
            assert (np.abs(outcome.next_obs.value[outcome.terminated, 2]) > 0.2).all()
            assert (np.abs(outcome.obs.value[outcome.last]) <= 0.05).all()
            ended |= {
                (copy, bool(outcome.terminated[copy])) for copy in np.flatnonzero(outcome.last)
            }
            obs = outcome.obs
    assert ended == {(0, True), (1, False)}


@pytest.mark.slow
def test_a_run_is_repeatable_on_any_number_of_threads_and_resumes(tmp_path):
    options = {"backend": "envpool", "n_envs": 4}
    first = train_small("ppo", "Hopper-v5", workers=1, **options)
    second = train_small("ppo", "Hopper-v5", workers=2, out=tmp_path, **options)
    assert same_arrays(weights(first.policy), weights(second.policy))
    resumed = canter.resume(tmp_path, steps=256, progress=False)
    assert (resumed.steps, resumed.backend) == (256, "envpool")


@pytest.mark.parametrize(
    ("env", "more", "cause"),
    [
        (Task, {}, "needs the Gymnasium id"),
        ("Pendulum-v1", {"env_kwargs": {"g": 9.0}}, "no env_kwargs"),
        ("PointCircle-v0", {}, "EnvPool has no PointCircle-v0"),
    ],
)
def test_refusals(env, more, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("ppo", env, backend="envpool", **more)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("robot", ["Humanoid", "HumanoidStandup"])
def test_a_version_that_shows_less_than_gymnasiums_is_refused(robot):
    with (
        EnvFactory(f"{robot}-v4") as factory,
        pytest.raises(canter.CanterError, match="another task"),
    ):
        factory.envpool(2, threads=1)
    with EnvFactory(f"{robot}-v5") as factory:
        assert factory.envpool(2, threads=1).size == 2
