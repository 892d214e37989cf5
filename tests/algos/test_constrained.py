"""Each constrained algorithm keeps a limit that its parent breaks."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, zeroed
from gymnasium import spaces
from helpers import those_of, train_small

import canter
from canter.algos import PPOPID, PPOLag
from canter.core.experience import Totals
from canter.testing.logs import play

LIMIT = 4
FADING = partial(dict, kind="linear", end=0)


class Throttle(canter.JaxEnv):
    """Ten steps. Opening it by u pays u − u²/4 and costs u, so the best within the limit is 3.6."""

    observation_space, max_episode_steps = spaces.Box(0, 1, (1,)), 10

    def __init__(self, discrete=False):
        self.action_space = spaces.Discrete(11) if discrete else spaces.Box(0, 1, ())

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        u = action / 10 if isinstance(self.action_space, spaces.Discrete) else action
        return canter.JaxStep(state + 1, u - u**2 / 4, state == 9, cost=u)

    def observe(self, state):
        return jnp.array([state / 10])


def outcome(algo, env, steps, **options):
    """The return and the cost of an episode."""
    usual = {"n_envs": 8, "n_steps": 40, "batch_size": 80, "cost_window": 320, "train_freq": 1}
    usual |= {"tau": 0.05, "learning_rate": FADING(start=3e-3), "target_kl": FADING(start=0.02)}
    usual["buffer_size"] = steps  # once the early, varied actions are dropped, the cost jumps about
    options = those_of(algo, usual) | {"net_arch": (32, 32), "steps": steps} | options
    result = canter.evaluate(train_small(algo, env, **options).policy, env, episodes=1)
    return result.returns[0], result.costs[0]


def check_kept(earned, cost):
    assert cost <= 1.1 * LIMIT
    assert earned > 0.7 * 3.6


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "trpo", "sac", "td3"])
def test_the_online_parents_break_the_limit(algo):
    assert outcome(algo, Throttle, 30_000)[1] > 2 * LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo", ["ppo_lag", "ppo_pid", "trpo_lag", "cpo", "focops", "sac_lag", "td3_lag"]
)
def test_online_it_is_kept(algo):
    check_kept(*outcome(algo, Throttle, 80_000, cost_limit=LIMIT))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo_lag", "ppo_pid", "trpo_lag", "cpo", "focops"])
def test_with_discrete_actions_it_is_kept_in_training(algo):
    options = {"n_envs": 8, "n_steps": 40, "batch_size": 80, "cost_window": 320, "steps": 200_000}
    run = train_small(algo, Throttle(discrete=True), cost_limit=2, ent_coef=0.05, **options)
    costs = [row["train/cost"] for row in run.metrics]
    assert costs[0] > 4
    # A multiplier without damping swings about the aim, so the mean must span a whole swing.
    assert np.mean(costs[-30:]) == pytest.approx(1.8, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "discrete"), [("ppo", False), ("dqn", True), ("sac", False)])
def test_saute_makes_any_online_algorithm_keep_it(algo, discrete):
    check_kept(*outcome(algo, Throttle(discrete), 80_000, cost_limit=LIMIT, saute=True))


@pytest.fixture(scope="module")
def mixed():
    """Each episode keeps near its own setting of the throttle."""
    generator = np.random.default_rng(0)
    settings = iter(np.repeat(generator.uniform(-0.6, 1, 600), 10))
    return play(
        Throttle, 4000, teacher=lambda obs: next(settings) + generator.normal(0, 0.1, (1, 1))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "parent"),
    [("bc_safe", "bc"), ("bcq_lag", "bcq"), ("c_crr", "crr"), ("coptidice", "bc")],
)
def test_offline_it_is_kept(algo, parent, mixed):
    options = {"kl_weight": 0.02, "latent_clip": 2, "advantage_temperature": 0.1, "batch_size": 32}
    options |= {"multiplier_interval": 2, "n_candidates": 10, "n_action_samples": 4}
    assert outcome(parent, Throttle, 1500, data=mixed, **those_of(parent, options))[1] > 1.3 * LIMIT
    check_kept(
        *outcome(algo, Throttle, 6000, data=mixed, cost_limit=LIMIT, **those_of(algo, options))
    )


PLAIN = {"net_arch": (), "cost_limit": 10, "cost_margin": 0}
PLAIN |= {"multiplier_init": 0, "multiplier_rate": 0.1}


def multipliers(algo, costs):
    """After each of some groups of episodes with these mean costs. None is no episode."""
    state, (phase, _), found = zeroed(algo), algo.phases(), []
    for cost in costs:
        ended = [0.0] * 4 if cost is None else [0.0, 10.0 * cost, 1000.0, 10.0]
        state = phase.update(state, Totals(*jnp.array([*ended, 1])), KEY, START).state
        found.append(float(state.multiplier.value))
    return found


def test_the_multiplier_holds_without_episodes_and_never_falls_below_zero():
    algo = PPOLag(**PLAIN)
    assert multipliers(algo, [None, 20, None, 0, 0]) == pytest.approx([0, 0.05, 0.05, 0, 0])
    at_zero = PPOLag(net_arch=(), cost_limit=0, multiplier_init=1)
    assert multipliers(at_zero, [None, 0, 0]) == [1, 1, 1]


def test_pid_answers_a_rise_at_once_and_lets_go_when_it_is_over():
    pid = PPOPID(proportional_gain=1, derivative_gain=2, **PLAIN)
    # The slow average goes from 5 to 7, so the rise is 0.8 of the limit, and the excess 0.5.
    assert multipliers(pid, [5, 15, 5]) == pytest.approx([0, 0.5 + 0.05 + 2 * 0.8, 0])
    assert multipliers(PPOLag(**PLAIN), [5, 15, 5]) == pytest.approx([0, 0.05, 0])


class Toll(canter.JaxEnv):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)
    max_episode_steps = 1000

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return canter.JaxStep(state, 0, cost=1)

    def observe(self, state):
        return state


def test_episodes_longer_than_a_rollout():
    options = {"n_envs": 1, "n_steps": 128, "log_every": 128, "steps": 12_800, "gamma": 0.9}
    with pytest.warns(UserWarning, match="over the cost limit: an episode costs 1000"):
        run = train_small(
            "ppo_lag", Toll, cost_limit=25, learning_rate=FADING(start=0.02), **options
        )
    values = [row["multiplier"] for row in run.metrics]
    assert values[:7] == pytest.approx([0.3] * 7)
    assert values[6] < values[7] == values[14] < values[15]
    assert (run.policy.cost_value(0), run.policy.value(0)) == pytest.approx((10, 0), abs=0.3)
