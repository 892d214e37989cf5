from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import train_small
from tasks import Counter

import canter
from canter.testing.tasks import Task


@pytest.fixture(scope="module")
def policy():
    return train_small("dqn", Task).policy


def test_episode_i_is_the_real_environment_from_seed_plus_i():
    policy, env, expected = train_small("dqn", "CartPole-v1").policy, gym.make("CartPole-v1"), []
    for seed in range(7, 27):
        obs, over, total = env.reset(seed=seed)[0], False, 0
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
            total, over = total + reward, terminated or truncated
        expected.append(total)
    assert len(set(expected)) > 1
    for source in ("CartPole-v1", env):
        result = canter.evaluate(policy, source, episodes=20, seed=7)
        assert result.returns.tolist() == result.lengths.tolist() == expected
        assert result.costs.tolist() == [0] * 20


class Endless(Task):
    def move(self, action):
        return 1.0, False, False


def test_an_endless_episode_is_cut_and_that_is_announced(policy):
    with pytest.warns(UserWarning, match="cut at 10,000 steps"):
        assert canter.evaluate(policy, Endless, episodes=1).lengths.tolist() == [10_000]
    assert canter.evaluate(policy, Endless, episodes=2, max_episode_steps=9).returns.sum() == 18


def test_an_environment_with_other_spaces_is_refused(policy):
    with pytest.raises(canter.CanterError, match="observation space of the environment"):
        canter.evaluate(policy, Counter)
    with pytest.raises(canter.CanterError, match="action space of the environment"):
        canter.evaluate(policy, partial(Task, "continuous"))


@pytest.mark.parametrize(
    ("obs", "mask", "cause"),
    [
        (np.zeros((5, 2)), None, "one observation at a time"),
        ([0, np.nan], None, "is NaN"),
        ([0, 0], [0, 0, 0, 0], "allows no action"),
    ],
)
def test_bad_input_to_act(policy, obs, mask, cause):
    with pytest.raises(canter.CanterError, match=cause):
        policy.act(obs, mask=mask)


def test_exploring_follows_the_seed_and_the_acting_options(policy, tmp_path):
    def explored(policy, seed):
        policy.reset(seed)
        return [policy.act([0, 0], explore=True) for _ in range(40)]

    policy.save(tmp_path / "policy")
    random, greedy = (canter.load(tmp_path / "policy", epsilon=epsilon) for epsilon in (1, 0))
    assert explored(random, 1) == explored(random, 1) != explored(random, 2)
    assert set(explored(random, 1)) == {-1, 0, 1, 2}
    assert set(explored(greedy, 1)) == {policy.act([0, 0])}
    with pytest.raises(canter.CanterError, match="no option 'gamma'"):
        canter.load(tmp_path / "policy", gamma=0.5)
