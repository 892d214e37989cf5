"""Each constrained algorithm keeps a limit that its parent breaks."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, linear, window, zeroed
from gymnasium import spaces
from helpers import those_of, train_small

import canter
from canter.algos import PPO, MAPPOLag, PPOLag
from canter.algos.policy_gradient.ppo import compute_advantages
from canter.algos.registry import find
from canter.core.experience import Obs, Step, Totals
from canter.core.team import TeamSpec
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
@pytest.mark.optimised
def test_the_online_parents_break_the_limit(algo):
    assert outcome(algo, Throttle, 30_000)[1] > 2 * LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo",
    [
        "ppo_lag",
        "ppo_pid",
        "trpo_lag",
        "trpo_pid",
        "cpo",
        "focops",
        "sac_lag",
        "sac_pid",
        "td3_lag",
        "td3_pid",
        "ddpg_lag",
    ],
)
@pytest.mark.optimised
def test_online_it_is_kept(algo):
    check_kept(*outcome(algo, Throttle, 80_000, cost_limit=LIMIT))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo_lag", "ppo_pid", "trpo_lag", "cpo", "focops"])
@pytest.mark.optimised
def test_with_discrete_actions_it_is_kept_in_training(algo):
    options = {"n_envs": 8, "n_steps": 40, "batch_size": 80, "cost_window": 320, "steps": 200_000}
    run = train_small(algo, Throttle(discrete=True), cost_limit=2, ent_coef=0.05, **options)
    costs = [row["train/cost"] for row in run.metrics]
    assert costs[0] > 4
    # A multiplier without damping swings about the aim, so the mean must span a whole swing.
    assert np.mean(costs[-30:]) == pytest.approx(1.8, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "discrete"), [("ppo", False), ("dqn", True), ("sac", False)])
@pytest.mark.optimised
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
@pytest.mark.optimised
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


@pytest.mark.parametrize("name", ["ppo_pid", "trpo_pid", "sac_pid", "td3_pid"])
def test_pid_answers_a_rise_at_once_and_lets_go_when_it_is_over(name):
    pid = find(name)(proportional_gain=1, derivative_gain=2, **PLAIN)
    # The slow average goes from 5 to 7, so the rise is 0.8 of the limit, and the excess 0.5.
    assert multipliers(pid, [5, 15, 5]) == pytest.approx([0, 0.5 + 0.05 + 2 * 0.8, 0])


@pytest.mark.parametrize(
    "name", ["ppo_lag", "trpo_lag", "focops", "sac_lag", "td3_lag", "ddpg_lag"]
)
def test_dual_ascent_answers_a_rise_only_by_its_rate(name):
    assert multipliers(find(name)(**PLAIN), [5, 15, 5]) == pytest.approx([0, 0.05, 0])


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


@pytest.mark.parametrize("name", ["ppo_lag", "ppo_pid", "trpo_lag", "trpo_pid", "focops"])
def test_an_on_policy_advantage_is_lowered_by_that_of_the_cost(name):
    algo = find(name)(**PLAIN | {"multiplier_init": 3})
    state = zeroed(algo)
    steps = window([[0.0]], reward=10, cost=2).steps._replace(extras=algo.begin(state.model))
    batch = compute_advantages(algo, state.model, steps, state.multiplier)
    assert (batch.advantage.item(), batch.cost_target.item()) == ((10 - 3 * 2) / (1 + 3), 2)


def test_in_mappo_lag_every_agent_answers_for_the_teams_cost():
    algo = MAPPOLag(**PLAIN | {"multiplier_init": 1, "value_norm": None})
    state = zeroed(algo, TeamSpec.of(dict.fromkeys("ab", (spaces.Discrete(1), spaces.Discrete(2)))))
    zeros, yes = jnp.zeros((1, 1, 2), int), jnp.ones((1, 1, 2), bool)
    obs, cost = Obs(zeros, alive=yes), jnp.array([[[8.0, 0]]])
    ending = yes, ~yes, yes[..., 0]
    steps = Step(obs, zeros[..., None], 0 * cost, cost, obs, *ending, algo.begin(state.model))
    assert algo.prepare(state, steps)[1].advantage.ravel().tolist() == [-4 / 2] * 2


@pytest.mark.parametrize(
    ("name", "objective"),
    [("sac_lag", 4), ("sac_pid", 4), ("td3_lag", 1), ("td3_pid", 1), ("ddpg_lag", 1)],
)
def test_an_actor_critic_learns_the_cost_and_its_actor_pays_for_it(name, objective):
    """The value is 10 and the cost 2, at a multiplier of 3."""
    options = PLAIN | {"multiplier_init": 3, "learning_rate": 0, "gamma": 0.5}
    algo = find(name)(**options | those_of(name, {"ent_coef": 0, "policy_delay": 1}))
    model = zeroed(algo).model
    critics = tuple(linear(critic, 10) for critic in model.critics)
    model = model._replace(critics=critics, cost_critics=(linear(model.cost_critics[0], 2),))
    metrics = jax.jit(algo.learn)(algo.init(model), window([[0.0]], cost=4), KEY, START).metrics
    assert (metrics["loss/policy"], metrics["loss/cost_q"]) == (-objective, (4 + 1 - 2) ** 2 / 2)


def test_ppo_lag_has_every_option_of_ppo_and_applies_them_to_its_cost_critic():
    assert PPO.model_fields.keys() <= PPOLag.model_fields.keys()
    algo = PPOLag(huber_delta=1, **PLAIN)
    state = zeroed(algo)
    steps = window([[0.0]], cost=5).steps._replace(extras=algo.begin(state.model))
    assert algo.loss(state.model, algo.prepare(state, steps)[1], START)[1]["loss/cost_value"] == 9
