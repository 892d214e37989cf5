import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, SETTLING, START, linear, window, zeroed
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import DDPG, TD3
from canter.core.experience import Obs

BATCH = window(jnp.zeros((4, 1)), reward=10)


class HalfWay(canter.JaxEnv):
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1)

    def step(self, state, action, key):
        return canter.JaxStep(state, -((action - state / 2) ** 2).sum(), True)

    def observe(self, state):
        return state


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_the_actor_finds_the_best_action_of_each_state(algo):
    sizes = {"steps": 12_000, "net_arch": (32, 32), "buffer_size": 12_000, "learning_starts": 2000}
    sizes |= {"batch_size": 128}
    policy = train_small(algo, HalfWay, learning_rate=SETTLING, action_noise=0.5, **sizes).policy
    actions = [policy.act([state])[0] for state in (-0.8, 0, 0.8)]
    assert actions == pytest.approx([-0.4, 0, 0.4], abs=0.08)


@pytest.mark.parametrize(("algo", "bootstrap"), [(DDPG, 5), (TD3, 3)])
def test_td3_bootstraps_from_the_smaller_of_two_critics(algo, bootstrap):
    algo = algo(net_arch=(), gamma=0.5)
    state = zeroed(algo)
    critics = tuple(map(linear, state.model.critics, (5, 3)))
    update = algo.learn(
        state._replace(targets=state.targets | {"critics": critics}), BATCH, KEY, START
    )
    assert update.priorities.tolist() == [10 + 0.5 * bootstrap] * 4


@pytest.mark.parametrize(("algo", "moves"), [(DDPG, [True] * 4), (TD3, [False, True] * 2)])
def test_td3_moves_its_actor_and_targets_on_every_second_step(algo, moves):
    algo = algo(net_arch=())
    states = [zeroed(algo)]
    critics = tuple(linear(critic, slopes=1) for critic in states[0].model.critics)
    states[0] = states[0]._replace(model=states[0].model._replace(critics=critics))
    for _ in moves:
        states.append(algo.learn(states[-1], BATCH, KEY, START).state)
    for part in (lambda s: s.model.actor, lambda s: s.target.actor, lambda s: s.target.critics[0]):
        assert (np.diff([part(state).output.bias[0] for state in states]) > 0).tolist() == moves


def test_td3_smooths_its_target_action_with_clipped_noise():
    algo = TD3(net_arch=())
    actions = algo.smoothed_target_action(zeroed(algo), Obs(jnp.zeros(20_000, int)), KEY)
    assert (actions.min(), actions.max()) == (-0.5, 0.5)
    assert actions.std() == pytest.approx(0.198, abs=0.004)


@pytest.mark.parametrize(("algo", "options"), [(DDPG, {}), (TD3, {"target_policy_noise": 0})])
def test_the_next_action_is_the_target_actors(algo, options):
    algo = algo(net_arch=(), gamma=0.5, **options)
    state = zeroed(algo)
    critics = tuple(linear(critic, slopes=8) for critic in state.model.critics)
    targets = {"actor": linear(state.model.actor, np.arctanh(0.5)), "critics": critics}
    update = algo.learn(state._replace(targets=targets), BATCH, KEY, START)
    assert update.priorities == pytest.approx([10 + 0.5 * 8 * 0.5] * 4)
