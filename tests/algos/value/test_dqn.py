from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, tabular
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import DQN
from canter.core.experience import Obs, Step, Window
from canter.core.schedule import Clock
from canter.envs.factory import EnvFactory
from canter.runs.config import resolve
from canter.runs.migration import OLD_PRESET
from canter.testing.tasks import Task


def learn(algo, online, target, reward=(0.0,), weight=(1.0,), next_mask=None):
    """One update on steps from state 0 to state 1, by action 0."""
    reward = jnp.array([reward])
    zero, no = jnp.zeros_like(reward, int), jnp.zeros_like(reward, bool)
    steps = Step(Obs(zero), zero[..., None], reward, reward, Obs(zero + 1, next_mask), no, no, no)
    state = algo.init(tabular(algo, online))._replace(target=tabular(algo, target))
    return algo.phases()[1].update(state, Window(steps, ~no, jnp.array(weight)), KEY, Clock(0, 0))


@pytest.mark.parametrize(("double_q", "target"), [(True, 3), (False, 5)])
def test_the_target(double_q, target):
    algo = DQN(net_arch=(), gamma=1, double_q=double_q)
    assert learn(algo, [[0, 0], [1, 2]], [[0, 0], [5, 3]]).priorities == target


def test_the_target_obeys_the_next_mask():
    q, mask = [[0, 0], [1, 100]], jnp.array([[[True, False]]])
    update = learn(DQN(net_arch=(), gamma=0.9), q, q, next_mask=mask)
    assert update.priorities == pytest.approx(0.9)


def test_importance_weights_scale_each_error_and_priorities_are_its_size():
    zeros, algo = [[0, 0], [0, 0]], DQN(net_arch=(), huber_delta=None)
    update = learn(algo, zeros, zeros, reward=(2.0, -4.0), weight=(1, 0.25))
    assert 2 * update.metrics["loss/q"] == 4
    assert update.priorities.tolist() == [2, 4]


def test_dueling_adds_centred_advantages_to_the_value():
    algo = DQN(net_arch=(), dueling=True)
    model = tabular(algo, [[10, 1, 5], [0, 0, 0]])
    assert algo.q_values(model, Obs(jnp.array([0]))).tolist() == [[8, 12]]


@pytest.mark.parametrize(("steps", "share"), [(99, 0.5), (100, 0.1)])
def test_warm_up_is_random_and_then_epsilon_holds(steps, share):
    algo = DQN(net_arch=(), learning_starts=100, epsilon=0.2)
    model, obs = tabular(algo, [[1, 0], [0, 0]]), Obs(jnp.zeros(10_000, int))
    action = algo.act(model, None, obs, KEY, Clock(steps, 0), explore=True).action
    assert action.mean() == pytest.approx(share, abs=0.02)


class Chain(canter.JaxEnv):
    observation_space, action_space, max_episode_steps = spaces.Discrete(5), spaces.Discrete(2), 20

    def reset(self, key):
        return jax.random.randint(key, (), 0, 5)

    def step(self, state, action, key):
        leaves = (state == 4) & (action == 1)
        return canter.JaxStep(jnp.clip(state + 2 * action - 1, 0, 4), leaves, leaves)

    def observe(self, state):
        return state


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"dueling": True, "prioritized_replay": True}])
def test_random_data_gives_the_optimal_values_of_a_chain(options):
    run = train_small("dqn", Chain, steps=12_000, gamma=0.9, epsilon=1, return_steps=1, **options)
    values = [run.policy.value(place) for place in range(5)]
    assert values == pytest.approx(0.9 ** np.arange(4, -1, -1), abs=0.02)


def test_the_target_network_is_copied_every_so_many_steps():
    algo = DQN(net_arch=(), target_update_interval=7)
    state = algo.init(tabular(algo, [[0, 0]]))._replace(model=tabular(algo, [[1, 2]]))
    phase = algo.phases()[0]
    target = phase.update(state, None, KEY, Clock(0, 0)).state.target
    assert (phase.every, target.q.output.weight.tolist()) == (7, [[1, 2]])


class Showing(Task):
    def __init__(self, numbers):
        super().__init__()
        self.observation_space = spaces.Box(-1, 1, (numbers,))


class Forgetful(DQN):
    buffer_size: int = 5000


@pytest.mark.parametrize(
    ("env", "options", "size"),
    [
        (Task, {"steps": 1000}, 100_000),
        (Task, {"steps": 400_000}, 400_000),
        (Task, {"steps": 10**8}, 1_000_000),
        (partial(Showing, 500), {"steps": 10**8}, 250_000),
        (partial(Showing, 50_000), {"steps": 10**8}, 100_000),
        (Task, {"steps": 400_000, "buffer_size": 5000}, 5000),
        (Task, {"steps": 400_000, "preset": OLD_PRESET + "none"}, 100_000),
        (Task, {"steps": 400_000, "algo": Forgetful}, 5000),
        ("MountainCar-v0", {"steps": 400_000, "preset": OLD_PRESET + "tuned"}, 100_000),
    ],
)
def test_by_default_the_buffer_holds_the_whole_run(env, options, size):
    options = dict(options)
    algorithm = options.pop("algo", DQN)
    with EnvFactory(env) as factory:
        preset = options.pop("preset", "auto")
        assert resolve(algorithm, options, factory, preset, bounded=False)[0].buffer_size == size
