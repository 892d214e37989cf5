"""What a cost limit does in any run: refusals, the best policy, the verdict, and Saute."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import train_small
from logs import bandit
from tasks import Counter

import canter
from canter.algos import PPO
from canter.core.experience import Obs
from canter.maths.averages import Moments
from canter.policy.normalizer import Normalizer
from canter.policy.transform import Transform
from canter.system.files import read_arrays, read_header
from canter.testing.jax_tasks import Drift
from canter.testing.logs import play
from canter.testing.subject import same_arrays, stop_at, weights
from canter.testing.tasks import Bounded, Masked, Task, numpy_rule

ignored_features = pytest.mark.filterwarnings("ignore:.*does not learn to keep cost_limit")


class Free(gym.Wrapper):
    def step(self, action):
        *result, info = super().step(action)
        return *result, {key: value for key, value in info.items() if key != "cost"}


@pytest.mark.parametrize(
    ("algo", "env", "options", "cause"),
    [
        ("ppo_lag", "CartPole-v1", {}, "the environment reported no cost"),
        ("ppo", lambda: Free(Masked()), {}, "the environment reported no cost"),
        ("sac_lag", lambda: Free(Bounded()), {"bounds": numpy_rule}, "reported no cost"),
        ("ppo_lag", Task, {"eval_env": Free(Task()), "eval_every": 9}, "eval_env reported no cost"),
        ("bc_safe", Free(Task()), {"data": play(Task), "eval_every": 9}, "reported no cost"),
        ("bc_safe", None, {"data": bandit([0.0], [0])}, "the data set has no costs"),
        ("bc_safe", None, {"data": play(Counter)}, "the cheapest costs 6"),
        ("ppo_lag", Task, {"cost_limit": None}, "ppo_lag needs cost_limit"),
        ("dqn", Task, {"cost_limit": None, "saute": True}, "saute needs cost_limit"),
    ],
)
def test_a_limit_that_cannot_work_is_refused(algo, env, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small(algo, env, **{"cost_limit": 5} | options)


def test_an_algorithm_that_cannot_keep_a_limit_says_so():
    with pytest.warns(UserWarning, match="dqn does not learn to keep.*ppo_lag.*saute=True"):
        assert train_small("dqn", Counter, cost_limit=6).within_limit is True


class Scripted(Task):
    """Each episode is one step, which pays and costs what comes next in a list."""

    def __init__(self, script):
        super().__init__()
        self.script = iter([(0, 0), *script])  # the first shows that there is a cost

    def step(self, action):
        reward, cost = next(self.script)
        return self.obs, reward, True, False, {"cost": cost}


def scored(script, folder):
    options = {"eval_every": 64, "eval_episodes": 1, "out": folder, "cost_limit": 5}
    return train_small("dqn", Task, eval_env=Scripted(script), **options)


@ignored_features
def test_the_best_policy_is_the_best_within_the_limit_and_ending_over_it_is_said(tmp_path):
    with pytest.warns(UserWarning, match="final policy is over the cost limit: an episode costs 7"):
        run = scored([(1, 0), (2, 5), (9, 7)], tmp_path)
    assert run.within_limit is False
    assert read_header(tmp_path / "best.safetensors", "policy")["score"] == 2
    assert weights(canter.load(tmp_path, which="best"))["steps"].tolist() == [0, 128]
    page = (tmp_path / "report.html").read_text()
    assert "is over the cost limit" in page
    assert "best within the limit: 2" in page


@ignored_features
@pytest.mark.filterwarnings("ignore:The final policy")
def test_there_is_no_best_policy_if_none_kept_the_limit(tmp_path):
    scored([(1, 6)] * 3, tmp_path)
    with pytest.raises(canter.CanterError, match=r"no best policy.*within its limit of 5"):
        canter.load(tmp_path, which="best")


def test_saute_shows_the_budget_and_takes_the_reward_beyond_it():
    algo, spent = PPO(saute=True, cost_limit=4, saute_penalty=10), jnp.array([0.0, 1, 4, 5, 5])
    unmeasured, obs = Normalizer(None, None, None), Obs(0, spent=spent)
    budget = Transform(algo, unmeasured).observation(obs).value[1]
    assert budget.ravel().tolist() == [1, 0.75, 0, -1, -1]
    steps = SimpleNamespace(reward=jnp.array([2.0, 2, 2, 2, -3]), next_obs=obs)
    assert Transform(algo, unmeasured).unscaled_reward(steps).tolist() == [2, 2, 2, -10, -13]
    measured = unmeasured._replace(rewards=Moments.empty().add(jnp.array([1.0, -7])))
    by_default = Transform(PPO(saute=True, cost_limit=4), measured).unscaled_reward(steps)
    assert by_default.tolist() == [2, 2, 2, -5, -8]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The final policy")
@pytest.mark.parametrize("vector", [False, True])
def test_saute_counts_each_episodes_own_cost_and_logs_the_true_reward(vector, tmp_path):
    env = (lambda: gym.vector.SyncVectorEnv([Counter] * 2)) if vector else Counter
    run = train_small("dqn", env, saute=True, cost_limit=3, out=tmp_path)
    stored = read_arrays(tmp_path / "checkpoint.safetensors", "checkpoint")
    real = stored.get("replay.steps.obs.alive", slice(None))
    for obs in ("replay.steps.obs", "replay.steps.next_obs"):
        assert (stored[f"{obs}.spent"] == 2 * stored[f"{obs}.value"][:, 0])[real].all()
    assert {row["train/return"] for row in run.metrics if "train/return" in row} == {3}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The final policy")
def test_a_saute_policy_resumes_and_needs_the_costs_to_act(tmp_path):
    env = Drift("continuous")
    train = partial(train_small, "ppo", env, saute=True, cost_limit=2, log_every=32)
    train(out=tmp_path, callback=stop_at(96))
    resumed = canter.resume(tmp_path, env=env, progress=False)
    assert same_arrays(weights(resumed.policy), weights(train().policy))

    policy, obs = canter.load(tmp_path), np.zeros(2)
    fresh = policy.value(obs)
    policy.act(obs)
    with pytest.raises(canter.CanterError, match=r"act\(obs, cost="):
        policy.act(obs)
    half = policy.value(obs, cost=1)
    policy.act(obs, cost=0.25)
    assert policy.value(obs, cost=0.75) == half != fresh
    policy.reset()
    assert policy.value(obs) == fresh
