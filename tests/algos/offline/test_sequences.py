"""Decision Transformer and Diffuser, each beside behaviour cloning."""

import warnings
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, SETTLING, START, started
from gymnasium import spaces

import canter
from canter.algos import DT, PD
from canter.core.experience import Obs, ReturnRange
from canter.core.spec import Spec
from canter.engine.training_data import store_of
from canter.envs.tasks.detour import walks
from canter.maths.diffusion import Diffusion
from canter.testing.logs import play
from canter.testing.tasks import Task

QUIET = {"validation": 0, "progress": False, "preset": "none"}


class Tally(Task):
    """Ten steps, each of which pays its action."""

    observation_space = spaces.Discrete(1)

    def __init__(self):
        super().__init__(spaces.Discrete(2))

    def move(self, action):
        return float(action), self.t == 10, False

    def show(self):
        return 0


@pytest.fixture(scope="module")
def tallies():
    return play(Tally, 5000)


@pytest.mark.slow
def test_dt_earns_what_it_is_asked_for_where_bc_cannot_be_asked(tallies, tmp_path):
    sizes = {"steps": 1500, "sequence_length": 2, "embedding_size": 16, "n_layers": 1}
    canter.train("dt", data=tallies, out=tmp_path, learning_rate=SETTLING, **sizes | QUIET)
    for wanted in (3, 7, None):
        policy = canter.load(tmp_path, target_return=wanted)
        earned = canter.evaluate(policy, Tally, episodes=1).returns[0]
        assert earned == (wanted or tallies.returns.max())

    policy, rewards = canter.load(tmp_path, target_return=4), [3]  # from an episode before
    with warnings.catch_warnings(action="error"):
        for _ in range(10):
            rewards.append(policy.act(0, reward=rewards[-1]))
    assert sum(rewards[1:]) == 4
    with pytest.raises(canter.CanterError, match=r"act\(obs, reward=reward\)"):
        policy.act(0)

    clone = canter.train("bc", data=tallies, steps=50, net_arch=(), **QUIET).policy
    assert canter.evaluate(clone, Tally, episodes=1).returns[0] in (0, 10)


def hindsight(algo, dataset, starts):
    spec = Spec(dataset.observation_space, dataset.action_space)
    store = store_of(dataset.transitions, algo, spec, np.ones(dataset.n_transitions, bool))
    rows = jnp.array(starts)
    return spec, store.hindsight(rows, store.window(rows, algo.sequence_length))


def test_the_return_to_go_stops_at_each_episodes_end():
    ends = np.array([0, 0, 1, 0, 1], bool)
    data = canter.Dataset.from_arrays(np.zeros(5), np.arange(5), [1, -2, 4, 8, -9], terminated=ends)
    _, batch = hindsight(DT(sequence_length=2), data, [1, 3])
    assert (batch.time.T.tolist(), batch.return_to_go.T.tolist()) == (
        [[1, 2], [0, 1]],
        [[2, 4], [-1, -9]],
    )
    assert batch.returns == (-9, 4, 3)


def test_dt_asks_for_its_target_less_what_it_has_earned():
    def action(target_return, earned):
        algo = DT(sequence_length=1, embedding_size=8, n_layers=1, target_return=target_return)
        model = replace(algo.build(LINE, KEY), returns=ReturnRange(0.0, 10.0, 9.0))
        memory = jax.tree.map(lambda x: x[None], algo.begin(model))
        obs = Obs(jnp.zeros(1, int), earned=jnp.full(1, earned))
        return algo.act(model, memory, obs, KEY, START, explore=False).action.item()

    assert action(7, earned=3) == action(4, earned=0) == action(None, earned=5)
    assert action(7, earned=3) != action(7, earned=0)


def test_dt_acts_on_what_it_learns_from_and_never_sees_the_action_to_predict():
    data = play(lambda: Task("continuous"), 5)
    algo = DT(sequence_length=3, embedding_size=8, n_heads=2, target_return=0.0)
    spec, batch = hindsight(algo, data, [0, 2])
    model = started(algo, spec).model
    predict = jax.jit(lambda batch: jnp.tanh(algo.predictions(model, batch, None)))
    act = jax.jit(lambda memory, obs: algo.act(model, memory, obs, KEY, START, explore=False))

    def with_actions(action):
        steps = batch.window.steps._replace(action=action)
        return batch._replace(window=batch.window._replace(steps=steps))

    memory, actions = jax.tree.map(lambda x: x[None], algo.begin(model)), []
    for seen in data.arrays()["observations"]:
        action, memory, _ = act(memory, Obs(seen[None], earned=jnp.zeros(1)))
        actions.append(action[0])
    played = jnp.array(actions)[np.array([[0, 2], [1, 3], [2, 4]])]
    predicted = predict(with_actions(played))
    np.testing.assert_allclose(predicted[:, 0], actions[:3], atol=1e-5)
    np.testing.assert_allclose(predicted[2, 1], actions[4], atol=1e-5)  # the oldest steps are gone
    changed = predict(with_actions(played.at[1].add(0.5))) != predicted
    assert changed.any((1, 2)).tolist() == [False, False, True]


def test_each_step_of_denoising_inverts_one_of_noising():
    diffusion, noise = Diffusion.cosine(10), jax.random.normal(KEY, (2, 100_000))
    assert (diffusion.signal[0], diffusion.signal[-1]) == pytest.approx((0.972, 0), abs=1e-3)
    mean, variance = diffusion.posterior(2, diffusion.noised(2 + 0 * noise[0], 5, noise[0]), 5)
    lower, signal = mean + jnp.sqrt(variance) * noise[1], float(diffusion.signal[4])
    assert (lower.mean(), lower.var()) == pytest.approx((2 * signal**0.5, 1 - signal), abs=0.01)
    assert diffusion.posterior(2, 7, 0) == pytest.approx((2, 0), abs=1e-4)


@pytest.mark.slow
def test_pd_goes_round_the_obstacle_into_which_bc_averages(tmp_path):
    env, arrays = gym.make("Detour-v0"), walks(300)
    arrays["rewards"] = 1.0 * (arrays["next_observations"][:, 1] > 0.5)  # for the upper route
    data = canter.Dataset.from_arrays(**arrays, action_space=env.action_space)
    sizes = {"sequence_length": 8, "net_arch": (16, 32), "diffusion_steps": 10, "batch_size": 32}
    options = {"data": data, "steps": 2000, "learning_rate": SETTLING} | QUIET
    canter.train("pd", out=tmp_path, **sizes | options)
    clone = canter.train("bc", net_arch=(32, 32), **options).policy
    assert canter.evaluate(clone, "Detour-v0", episodes=30).returns.mean() < 0.4
    assert canter.evaluate(canter.load(tmp_path), "Detour-v0", episodes=30).returns.mean() > 0.8

    def upwards(guidance):
        policy = canter.load(tmp_path, guidance=guidance)
        return np.mean([policy.act([-1, 0, 1.25, 0], explore=True)[1] > 0 for _ in range(200)])

    assert upwards(0) == pytest.approx(0.5, abs=0.15)
    assert upwards(3) > 0.8


def test_pds_plans_start_at_the_observation_and_follow_the_gradient_of_the_return():
    def plan(guidance):
        algo = PD(net_arch=(4,), sequence_length=2, diffusion_steps=2, guidance=guidance)
        model = jax.eval_shape(lambda: algo.build(LINE, KEY))

        def denoiser(plans, level):
            return plans

        denoiser.output = SimpleNamespace(bias=jnp.zeros(2))
        model = model._replace(denoiser=denoiser, judge=lambda plans, _: plans[:, 0, 0])
        return algo.plans(model, jnp.zeros((2, 1, 2, 2)), jnp.full((1, 1), 7.0))[0, 0]

    unguided, once, twice = map(plan, (0, 0.1, 0.2))
    assert unguided.tolist() == [0, 7]
    assert twice[0] == pytest.approx(2 * once[0])
    assert once[0] > 0
