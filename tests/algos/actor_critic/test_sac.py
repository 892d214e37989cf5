import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import ONE, linear, zeroed
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import SAC
from canter.core.experience import Obs, Step, Window
from canter.core.schedule import Clock
from canter.core.spec import Spec

KEY = jax.random.key(0)
SETTLING = {"kind": "linear", "start": 0.01, "end": 0}


class Bandit(canter.JaxEnv):
    observation_space, action_space = spaces.Discrete(1), spaces.Box(-1, 1, (1,))

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return canter.JaxStep(state, -(action[0] ** 2) / 0.08, True)

    def observe(self, state):
        return state


def on_the_bandit(**options):
    sizes = {"steps": 10_000, "net_arch": (32, 32), "batch_size": 64, "buffer_size": 10_000}
    return train_small("sac", Bandit, learning_rate=SETTLING, log_every=1000, **sizes | options)


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["tanh", "truncated"])
def test_at_a_temperature_of_one_the_policy_is_the_exponential_of_the_reward(distribution):
    policy = on_the_bandit(ent_coef=1, distribution=distribution).policy
    actions = [policy.act(0, explore=True) for _ in range(2000)]
    assert (np.mean(actions), np.std(actions)) == pytest.approx((0, 0.2), abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize(("wanted", "expected"), [("auto", -1), (0.2, 0.2)])
def test_the_tuned_temperature_brings_the_entropy_to_its_target(wanted, expected):
    last = on_the_bandit(target_entropy=wanted).metrics[-1]
    assert last["policy/entropy"] == pytest.approx(expected, abs=0.1)


def test_the_target_is_the_smaller_critic_plus_the_entropy():
    algo = SAC(net_arch=(), gamma=0.5, ent_coef=2, tau=0.25, learning_rate=0)
    spec = Spec(Bandit.observation_space, Bandit.action_space)
    state = algo.init(jax.tree.map(jnp.zeros_like, algo.build(spec, KEY)))

    def flat(critic, level):
        return jax.tree.map(lambda x: x + level * (x.ndim == 1), critic)

    state = state._replace(targets={"critics": tuple(map(flat, state.target.critics, (7, 4)))})
    zero, no = jnp.zeros((1, 50_000)), jnp.zeros((1, 50_000), bool)
    steps = Step(Obs(zero), zero[..., None], zero + 10, zero, Obs(zero), no, no, no)
    update = algo.learn(state, Window(steps, ~no, zero[0] + 1), KEY, Clock(0, 0))
    entropy = 0.6698  # of the tanh of a standard Gaussian, by quadrature
    assert update.priorities.mean() == pytest.approx(10 + 0.5 * (4 + 2 * entropy), abs=0.01)
    assert [critic.output.bias for critic in update.state.target.critics] == [5.25, 3]


@pytest.mark.slow
@pytest.mark.parametrize(("correlation", "expected"), [(None, 0), (0.9, 0.89)])
def test_warm_up_is_uniform_and_its_noise_may_be_correlated(correlation, expected):
    options = {"steps": 4, "learning_starts": 100, "noise_correlation": correlation}
    with pytest.warns(UserWarning, match="Nothing is learned"):
        policy = train_small("sac", Bandit, **options).policy
    actions = np.ravel([policy.act(0, explore=True) for _ in range(10_000)])
    assert np.quantile(actions, [0.1, 0.5, 0.9]) == pytest.approx([-0.8, 0, 0.8], abs=0.07)
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(expected, abs=0.03)


def test_the_actor_follows_the_smaller_critic():
    algo = SAC(net_arch=(), ent_coef=0, learning_rate=0.1)
    state = zeroed(algo)
    larger, smaller = state.model.critics
    state = state.with_parts(critics=(linear(larger, 9, slopes=1), linear(smaller, 0, slopes=-1)))
    actor = algo.update_actor(state, ONE, jnp.zeros((1, 1)), KEY, Clock(0, 0))[0].model.actor
    assert actor.output.bias[0] == pytest.approx(-0.1, rel=1e-4)  # Adam's first step is its rate


@pytest.mark.parametrize(("target", "change"), [(5, 0.1), (-5, -0.1)])
def test_the_temperature_moves_the_entropy_towards_its_target(target, change):
    algo = SAC(net_arch=(), target_entropy=target, learning_rate=0.1)
    state, _ = algo.update_actor(zeroed(algo), ONE, jnp.zeros((1, 1)), KEY, Clock(0, 0))
    assert state.model.log_temperature == pytest.approx(change, rel=1e-4)
