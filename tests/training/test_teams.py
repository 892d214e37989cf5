"""Teams through `train`, `evaluate`, `load` and `record`."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from helpers import train_small
from teams import Staggered

import canter
from canter.testing.crew import Crew
from canter.testing.subject import weights
from canter.testing.tasks import Bounded, Everything, Follow, Masked, Task, numpy_rule

UNEVEN_CHOICES = partial(Crew, (partial(Masked, "multi_discrete"), partial(Everything, "discrete")))
UNEVEN_BOXES = partial(Crew, (Bounded, partial(Task, spaces.Box(4, 5, (3,)))))


def play(policy, env, **how):
    (obs, infos), total = env.reset(seed=0), 0
    while env.agents:
        masks = {agent: (infos.get(agent) or {}).get("action_mask") for agent in env.agents}
        actions = policy.act({agent: obs[agent] for agent in env.agents}, mask=masks, **how)
        obs, rewards, _, _, infos = env.step(actions)
        total += sum(rewards.values())
    return total / len(env.possible_agents)


@pytest.fixture(scope="module")
def staggered(tmp_path_factory):
    return train_small(
        "mappo", Staggered, out=tmp_path_factory.mktemp("team"), steps=320, n_steps=5
    )


def test_a_return_is_the_mean_over_agents_of_their_sums(staggered):
    result = canter.evaluate(staggered.policy, Staggered, episodes=2)
    assert {a: own.tolist() for a, own in result.agent_returns.items()} == {
        "a": [2, 2],
        "b": [5, 5],
    }
    assert (result.returns.tolist(), result.lengths.tolist()) == ([3.5, 3.5], [5, 5])
    assert {(row["train/return"], row["train/length"]) for row in staggered.metrics} == {(3.5, 5)}
    assert staggered.steps == 320


def test_the_absent_add_nothing_to_the_statistics(staggered):
    stored = weights(staggered.policy)
    assert stored["normalizer.obs.samples"] == 7 * 64
    assert stored["normalizer.obs.mean"] == pytest.approx([11 / 7])
    assert stored["normalizer.world.mean"] == pytest.approx([20])


def test_a_policy_answers_the_agents_that_it_is_shown(staggered):
    policy = canter.load(staggered.path)
    assert list(policy.act({"b": [1], "a": [1]})) == ["a", "b"]
    assert list(policy.act({"b": [3], "a": None})) == ["b"]
    assert list(policy.act({"a": [1], "b": [1]}, mask={"a": [0, 0], "b": [0, 1]}).items()) == [
        ("b", 1)
    ]
    assert policy.act({}) == {}
    assert policy.value({"b": [3]}, state=[30]) != policy.value({"b": [3]}, state=[0])


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda policy: policy.act([1]), "must be a dict by agent"),
        (lambda policy: policy.act({"c": [1]}), "no agent 'c'"),
        (lambda policy: policy.act({"a": [1], "bb": [1]}), "no agent 'bb'"),
        (lambda policy: policy.act({"a": [1, 2]}), "Agent 'a': The observation has the shape"),
        (lambda policy: policy.act({"a": [np.nan]}), "is NaN"),
        (lambda policy: policy.value({"a": [1]}), "state=env.state()"),
        (lambda policy: canter.evaluate(policy, Task), "has one agent"),
        (lambda policy: canter.evaluate(policy, partial(Crew, Task)), r"has \['first', 'second'\]"),
    ],
)
def test_misuse_is_named(staggered, use, cause):
    with pytest.raises(canter.CanterError, match=cause):
        use(staggered.policy)


@pytest.mark.parametrize(
    ("algo", "env", "options", "cause"),
    [
        ("ppo", Staggered, {}, "trains one agent.*These train teams: atoc, .*qmix"),
        ("qmix", "CartPole-v1", {}, "trains a team.*These train one: a2c"),
        ("mappo", Staggered, {"saute": True, "cost_limit": 1}, "mappo has no option 'saute'"),
        ("mappo", UNEVEN_BOXES, {"bounds": {"frist": numpy_rule}}, "Did you mean 'first'"),
        ("mappo", Staggered, {"bc_epochs": 2}, "bc_epochs and data"),
        ("happo", Staggered, {"share_parameters": True}, "share_parameters=True is not valid"),
        ("collaq", Staggered, {"ally_features": [1]}, "ally_features holds 1"),
    ],
)
def test_refusals(algo, env, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        canter.train(algo, env, progress=False, **options)


def test_a_state_that_is_not_finite_stops_the_run():
    class Broken(Staggered):
        def state(self):
            return np.array([np.nan if self.t == 3 else 0])

    with pytest.raises(canter.CanterError, match=r"step 3 of each env.*The state .* is NaN"):
        train_small("mappo", Broken)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "shared"),
    [
        ("mappo", True),
        ("qmix", False),
        *(pytest.param(a, True, marks=pytest.mark.slow) for a in ("mat", "coma", "collaq", "atoc")),
    ],
)
def test_agents_with_different_spaces_and_masks_act_legally(algo, shared, tmp_path):
    make = partial(Crew, UNEVEN_CHOICES.args[0], late=False)
    train_small(algo, make, share_parameters=shared, norm_obs=True, out=tmp_path, eval_every=100)
    policy = canter.load(tmp_path)
    assert policy.action_space == {
        "first": Task("multi_discrete").action_space,
        "second": Task().action_space,
    }
    assert play(policy, make()) == canter.evaluate(policy, make, episodes=1).returns[0]
    play(policy, make(), explore=True)
    with pytest.raises(canter.CanterError, match="trained with action masks"):
        policy.act(make().reset()[0])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["happo", "maddpg"])
def test_boxes_of_different_sizes_with_a_rule_for_one_agent(algo, tmp_path):
    bounds = {"first": numpy_rule}
    train_small(algo, UNEVEN_BOXES, bounds=bounds, out=tmp_path, eval_every=100)
    with pytest.raises(canter.CanterError, match=r"a dict for first.*Pass it again"):
        canter.load(tmp_path)
    assert np.isfinite(play(canter.load(tmp_path, bounds=bounds), UNEVEN_BOXES(), explore=True))


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "rate", "steps"), [("mappo", 3e-3, 8000), ("mat", 1e-3, 16_000)])
def test_a_team_of_a_discrete_and_a_continuous_agent_learns(algo, rate, steps):
    make = partial(Crew, (Follow, partial(Follow, "continuous")))
    policy = train_small(algo, make, steps=steps, learning_rate=rate).policy
    assert min(map(np.mean, canter.evaluate(policy, make).agent_returns.values())) > 8.5


@pytest.mark.slow
def test_such_a_team_keeps_masks_and_bounds_through_a_recording():
    make, how = partial(Crew, (Masked, Bounded)), {"bounds": numpy_rule}
    data = canter.record(train_small("ippo", make, **how).policy, make, episodes=4, explore=True)
    assert train_small("ippo", make, data=data, **how).metrics[0]["loss/bc"] < 3


def test_each_agents_own_space_has_its_own_statistics():
    class Wide(Follow):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Box(0, 2000, (3,))

        def show(self):
            return np.float32([1000, 1000, 1000])

    stored = weights(train_small("ippo", partial(Crew, (Follow, Wide))).policy)
    assert stored["normalizer.obs.1.mean"].tolist() == [[0] * 3, [1000] * 3]


@pytest.mark.slow
def test_a_recording_holds_the_team_as_dicts_and_can_be_cloned(staggered, tmp_path):
    canter.record(staggered.policy, Staggered, episodes=3).save(tmp_path / "demos")
    data = canter.load_dataset(tmp_path / "demos")
    assert (data.n_transitions, data.n_terminal, data.returns.tolist()) == (15, 0, [3.5] * 3)
    arrays = data.arrays()
    assert arrays["observations"]["agents_present"][:5].T.tolist() == [[1, 1, 0, 0, 0], [1] * 5]
    assert arrays["next_observations"]["b"][:5, 0].tolist() == [1, 2, 3, 4, 5]
    arrays["actions"] = {"a": np.ones(15, int), "b": (np.arange(15) % 5 > 2).astype(int)}
    options = {"bc_epochs": 100, "learning_rate": 0.02, "steps": 1, "n_epochs": 1}
    policy = train_small(
        "mappo", Staggered, data=canter.Dataset.from_arrays(**arrays), **options
    ).policy
    assert policy.act({"a": [1], "b": [1]}) == {"a": 1, "b": 0}
    assert policy.act({"b": [4]}) == {"b": 1}


@pytest.mark.slow
def test_masks_of_different_agents_survive_a_recording():
    make = partial(Crew, (partial(Masked, "multi_discrete"), Masked))
    data = canter.record(train_small("mat", make).policy, make, episodes=4, explore=True)
    run = train_small("mat", make, data=data, memory="gru")
    assert 0 < run.metrics[0]["loss/bc"] < 2  # an action that its mask ruled out would give 1e30
