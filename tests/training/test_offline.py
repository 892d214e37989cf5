"""Training on a data set: with and without an environment, and on into online training."""

import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import needs, those_of, train_small
from logs import bandit
from tasks import Counter

import canter
from canter.core.spec import Spec
from canter.datasets.statistics import discounted_sums, held_out, value_per_cost
from canter.engine.training_data import store_of
from canter.maths.returns import n_step
from canter.testing.logs import play
from canter.testing.subject import same_arrays, stop_at, weights
from canter.testing.tasks import Bounded, Follow, Task, numpy_rule

STEER = partial(Follow, "continuous")


def test_with_an_environment_evaluation_logs_return_cost_and_length():
    run = train_small("bc", Counter, steps=20, eval_every=10, log_every=10)
    assert (run.steps, run.updates, run.config["validation"]) == (20, 20, 0)
    scores = [[row[f"eval/{name}"] for name in ("return", "cost", "length")] for row in run.metrics]
    assert scores == [[3, 6, 3]] * 2


def test_without_one_it_reports_errors_on_episodes_that_it_did_not_learn_from(tmp_path):
    labels = np.random.default_rng(0).integers(2, size=200)
    data = bandit(
        labels, labels, action_space=2, observations=np.arange(200)
    )  # only to be memorised
    options = {"steps": 600, "learning_rate": 0.05, "validation": 0.5, "out": tmp_path}
    last = train_small("bc", None, data=data, **options).metrics[-1]
    assert last["loss/policy"] < 0.01
    assert last["validation/action_error"] > 0.35  # chance is 0.5
    assert "eval/return" not in last
    assert "validation/action_error" in (tmp_path / "report.html").read_text()


def test_the_held_out_td_error_is_in_units_of_reward():
    data = bandit(np.zeros(400), np.random.default_rng(0).choice([-50, 50], 400))
    run = train_small("td3_bc", None, data=data, norm_reward=True)
    assert run.config["validation"] == 0.1
    assert run.metrics[-1]["validation/td_error"] == pytest.approx(50, abs=2)


def test_what_is_measured_in_the_data():
    data = play(Counter, 30).transitions
    assert held_out(data, 0.2, 0).reshape(10, 3).sum(1).tolist().count(3) == 2
    assert held_out(data, 0.04, 0).tolist() == [False] * 29 + [True]
    assert discounted_sums(data, data.rewards, 0.5).tolist() == [1, 1.5, 1.75] * 10
    assert value_per_cost(data, 0.5) == pytest.approx(1.75 / 3)
    assert value_per_cost(play(partial(Counter, ending="truncated")).transitions, 0.5) == 2 / 3
    late = data._replace(costs=np.tile(np.float32([0, 0, 5]), 10))
    assert value_per_cost(late, 0.5) == 0.25


@pytest.mark.parametrize(("ending", "target"), [("truncated", 4), ("terminated", 2)])
def test_an_n_step_return_stops_with_its_episode(ending, target):
    data = canter.Dataset.from_arrays(
        [0.0, 0, 8, 5, 5], [0, 0, 0], [1, 2, 100], **{ending: [0, 1, 1]}, endings=ending
    )
    spec = Spec(data.observation_space, data.action_space)
    store = store_of(data.transitions, canter.algos.BC(), spec, np.ones(3, bool))
    batch = n_step(store.window(np.array([0]), 3), 0.5)
    assert (batch.reward + batch.discount * batch.next_obs.value[:, 0]).tolist() == [target]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("CartPole-v1", r"does not fit the environment: its observation space is Box\(-1"),
        (partial(Task, spaces.Discrete(4)), r"action space is Discrete\(4, start=-1\), not"),
    ],
)
def test_spaces_that_do_not_match_the_environment(env, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("bc", env, data=play(Task))


@pytest.mark.slow
def test_a_policy_learned_without_an_environment_plays_in_any_that_holds_its_actions():
    arrays = play("Pendulum-v1", 50).arrays()
    policy = train_small("bc", None, data=canter.Dataset.from_arrays(**arrays)).policy
    assert canter.evaluate(policy, "Pendulum-v1", episodes=1).lengths == [200]
    narrower = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    with pytest.raises(canter.CanterError, match="action space of the environment"):
        canter.evaluate(policy, narrower)
    wider = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-4), np.float32(4))
    with pytest.raises(canter.CanterError, match=r"would be stretched to Box\(-4"):
        train_small("td3", wider, init=policy, n_envs=1, steps=44)


def test_logged_actions_that_break_the_bounds_are_counted(capsys):
    data = play(STEER, 100)
    lower, upper = numpy_rule(data.arrays()["observations"])
    actions = data.arrays()["actions"]
    broken = ((actions < lower) | (actions > upper)).any(1).sum()
    with pytest.warns(UserWarning, match=f"^{broken} of the 100 logged actions break the bounds"):
        train_small("bc", Bounded, data=data, bounds=numpy_rule, eval_every=100)
    train_small("bc", Bounded, bounds=numpy_rule, progress=True)
    assert "\n0 of the 300 logged actions" in capsys.readouterr().err


def test_resuming_reads_the_file_again_and_insists_on_the_same_data(tmp_path):
    path, folder = tmp_path / "log.csv", tmp_path / "run"
    path.write_text("x,action,reward\n" + "".join(f"{i},{i % 2},1\n" for i in range(20)))
    options = {
        "data": path,
        "data_kwargs": {"columns": {"obs": "x"}, "endings": 5},
        "log_every": 64,
    }
    train_small("bc", None, out=folder, callback=stop_at(64), **options)
    moved = shutil.copy(path, tmp_path / "moved.csv")
    path.write_text(path.read_text().replace("7,1", "7,0"))
    with pytest.raises(canter.CanterError, match="not the data that the run began with"):
        canter.resume(folder)
    resumed = canter.resume(folder, data=moved, progress=False)
    unbroken = train_small("bc", None, **options | {"data": moved})
    assert same_arrays(weights(resumed.policy), weights(unbroken.policy))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("offline", "online", "env"),
    [
        ("bc", "ppo", Follow),
        ("bc", "ppo", STEER),
        ("td3_bc", "sac", STEER),
        ("td3_bc", "td3", STEER),
        ("cql", "sac", STEER),
        ("edac", "ddpg", STEER),
        ("iql", "trpo", STEER),
        ("c_crr", "sac_lag", STEER),
        ("discrete_cql", "qrdqn", Follow),
    ],
)
def test_init_takes_an_offline_policy_online(offline, online, env, tmp_path):
    first = train_small(offline, env, out=tmp_path, learning_rate=0.02, net_arch=(9,)).policy
    still = {"learning_rate": 0, "target_kl": 0, "learning_starts": 0, "n_steps": 2, "n_envs": 1}
    options = those_of(online, still) | ({"cost_limit": 99} if needs(online, "cost") else {})
    run = canter.train(online, env, init=tmp_path, steps=1, eval_every=0, **options)
    assert (run.config["net_arch"], run.config["norm_obs"]) == ([9], True)
    assert run.config["norm_reward"]
    for obs in np.random.default_rng(0).uniform(
        -1, 1, (10, 2)
    ):  # the normaliser has moved a little
        assert run.policy.act(obs) == pytest.approx(first.act(obs), abs=0.03)
    if (offline, online) in [("td3_bc", "td3"), ("cql", "sac"), ("discrete_cql", "qrdqn")]:
        assert run.policy.value(obs) == pytest.approx(first.value(obs), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("offline", "online", "env", "advice"),
    [
        ("bc", "dqn", Follow, "These can go on from it: .*ppo"),
        ("vae_bc", "sac", STEER, "clone the recording with bc"),
    ],
)
def test_an_init_that_cannot_go_on_says_what_can(offline, online, env, advice):
    start = train_small(offline, env, steps=1).policy
    with pytest.raises(canter.CanterError, match=f"another architecture.*{advice}"):
        train_small(online, env, init=start)


@pytest.mark.parametrize(
    ("algo", "options", "cause"),
    [
        ("bc", {"workers": 2}, "no use for workers"),
        ("bc", {"validation": 1}, "validation=1 is not valid"),
        ("bc", {"data": "a.csv", "data_kwargs": {"ending": 5}}, "Did you mean 'endings'"),
        ("bc", {"data": {"obs": []}}, "is not a path"),
        ("dqn", {"validation": 0.1}, "for an offline algorithm, unlike dqn"),
    ],
)
def test_options_that_cannot_work(algo, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small(algo, Task, **options)
