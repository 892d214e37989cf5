from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import train_small
from jax_tasks import Recall
from tasks import Counter

import canter
from canter.testing.tasks import Bounded, Follow, Masked, numpy_rule


@pytest.fixture(scope="module")
def counting():
    return train_small("dqn", Counter).policy


@pytest.mark.parametrize("mode", [None, *gym.vector.AutoresetMode])
def test_every_step_is_kept_with_its_true_successor(counting, mode):
    env = Counter if mode is None else gym.vector.SyncVectorEnv([Counter] * 2, autoreset_mode=mode)
    data = canter.record(counting, env, episodes=3)
    arrays = data.arrays()
    assert arrays["observations"].ravel().tolist() == [0, 1, 2] * 3
    assert arrays["next_observations"].ravel().tolist() == [1, 2, 3] * 3
    assert (data.n_terminal, data.costs.tolist(), data.notes) == (3, [6, 6, 6], ())


def test_an_episode_that_is_cut_is_no_termination(counting):
    data = canter.record(counting, Counter, episodes=2, max_episode_steps=2)
    assert (data.n_transitions, data.n_episodes, data.n_terminal) == (4, 2, 0)


def test_each_seed_has_its_own_starts_apart_from_those_of_evaluation():
    policy, env = train_small("dqn", "CartPole-v1").policy, gym.make("CartPole-v1")
    starts = [env.reset(seed=seed)[0] for seed in range(20)]
    for seed in range(3):
        data = canter.record(policy, "CartPole-v1", episodes=20, seed=seed, max_episode_steps=1)
        starts += list(data.arrays()["observations"])
    assert (len(np.unique(starts, axis=0)), data.reports_cost) == (80, False)


def test_exploring_uses_the_schedule_at_the_saved_step_and_follows_the_seed():
    epsilon = {"kind": "linear", "start": 1, "end": 0, "decay": 384}  # 0.5 at the end of the run
    policy = train_small("dqn", Follow, epsilon=epsilon).policy

    def departures(**options):
        arrays = canter.record(policy, Follow, episodes=60, **options).arrays()
        return arrays["actions"] != [policy.act(obs) for obs in arrays["observations"]]

    explored = departures(explore=True)
    assert not departures().any()
    assert explored.mean() == pytest.approx(0.5 * 3 / 4, abs=0.06)
    assert np.array_equal(explored, departures(explore=True))
    assert len({tuple(episode) for episode in explored.reshape(60, 10)}) > 40


@pytest.mark.slow
def test_masks_and_bounded_actions_are_kept_as_they_were():
    data = canter.record(train_small("dqn", Masked).policy, Masked, episodes=9, explore=True)
    assert 1 < data.arrays()["masks"].sum(1).mean() < 2
    policy = train_small("sac", Bounded, bounds=numpy_rule).policy
    arrays = canter.record(policy, Bounded, episodes=9, explore=True).arrays()
    assert np.array_equal(arrays["rewards"], -arrays["actions"][:, 0])


@pytest.mark.slow
def test_a_policy_with_memory_uses_it():
    train = partial(train_small, "ppo", Recall, n_envs=16, n_steps=20, batch_size=80, n_epochs=4)
    policy = train(memory="gru", steps=30_000, learning_rate=0.01).policy
    assert canter.record(policy, Recall, episodes=40).returns.tolist() == [1] * 40
