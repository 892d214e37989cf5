"""A choice with arguments: P-DQN, its multi-pass form, DDPG and PPO."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, ONE, SETTLING, START, linear, settled, started, window, zeroed
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import DDPG, PDQN
from canter.algos.actor_critic.deterministic import update_actor_and_targets
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.testing.tasks import Task

SPEC = Spec(spaces.Discrete(1), spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2,))]))


def pay(choice, x):
    return jnp.where(choice, 1 - 4 * (x[..., 1] - 0.5) ** 2, 0.5 - (x[..., 0] + 0.5) ** 2)


class Bandit(canter.JaxEnv):
    observation_space, action_space = SPEC.observation_space, SPEC.action_space

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return canter.JaxStep(state, pay(*action), True)

    def observe(self, state):
        return state


def best(algo, **options):
    choice, x = jnp.arange(256) % 2, jax.random.uniform(KEY, (256, 2), minval=-1)
    batch = window(jnp.column_stack([choice, x]), pay(choice, x), terminated=True)
    algo, model = settled(algo, SPEC, batch, **options)
    return algo.act(model, None, ONE, KEY, START, explore=False).action[0]


@pytest.mark.slow
@pytest.mark.parametrize("multi_pass", [False, True])
def test_pdqn_learns_the_best_argument_of_each_choice(multi_pass):
    assert best(PDQN, multi_pass=multi_pass) == pytest.approx([1, -0.5, 0.5], abs=0.1)


@pytest.mark.slow
def test_hybrid_ddpg_learns_a_choice_and_a_good_argument_for_it():
    """It need not be the better choice: with the first arguments, the other pays more."""
    action = best(DDPG, times=3000, learning_rate=1e-3)
    assert pay(action[0], action[1:]) > [0.5, 1][int(action[0])] - 0.05


@pytest.mark.slow
def test_hybrid_ppo_learns_a_choice_and_its_best_argument():
    options = {"steps": 20_000, "n_envs": 16, "learning_rate": SETTLING, "log_std_init": -1}
    choice, x = train_small("ppo", Bandit, **options).policy.act(0)
    assert x[choice] == pytest.approx([-0.5, 0.5][choice], abs=0.1)


@pytest.mark.parametrize(("algo", "moved"), [(PDQN, [True, True]), (DDPG, [False, True])])
def test_only_pdqn_improves_the_argument_of_a_choice_that_it_would_not_make(algo, moved):
    algo = algo(net_arch=())
    state = zeroed(algo, SPEC)
    own_argument = lambda x: x.at[-2:].set(jnp.eye(2)) if x.ndim == 2 else x  # noqa: E731
    state = state.with_parts(critics=jax.tree.map(own_argument, state.model.critics))
    if type(algo) is DDPG:
        state = state.with_parts(actor=linear(state.model.actor, jnp.array([0, 0, -99, 99])))
    objective = partial(algo.actor_objective, ONE, None)
    point = update_actor_and_targets(algo, state, ONE, objective, START)[0].model.point(ONE)
    assert (point[0] > 1e-4).tolist() == moved


@pytest.mark.parametrize(
    ("options", "depends"),
    [
        ({}, [[1, 1], [1, 1]]),
        ({"multi_pass": True}, [[1, 0], [0, 1]]),
        ({"multi_pass": True, "arguments": [[], [0, 1]]}, [[0, 0], [1, 1]]),
    ],
)
def test_with_several_passes_a_value_depends_on_its_own_arguments_alone(options, depends):
    algo = PDQN(net_arch=(8,), activation_fn="tanh", **options)
    model = started(algo, SPEC).model
    slopes = jax.jacrev(lambda x: algo.choice_values(model, ONE, x[None])[0])(jnp.ones(2))
    assert (slopes != 0).tolist() == depends


@pytest.mark.parametrize(("legal", "bootstrap"), [(True, 7), (False, 3)])
def test_pdqn_bootstraps_from_the_best_legal_choice(legal, bootstrap):
    algo = PDQN(net_arch=(), gamma=0.5)
    state, batch = zeroed(algo, SPEC), window([[0, 0, 0.0]], reward=10)
    critics = (linear(state.model.critics[0], jnp.array([3, 7])),)
    next_obs = batch.steps.next_obs._replace(mask=jnp.array([[[True, legal]]]))
    batch = batch._replace(steps=batch.steps._replace(next_obs=next_obs))
    state = state._replace(targets=state.targets | {"critics": critics})
    assert algo.learn(state, batch, KEY, START).priorities.item() == 10 + 0.5 * bootstrap


def test_epsilon_touches_only_the_choice_and_is_logged_only_where_there_is_one():
    algo = DDPG(net_arch=(), epsilon=0.4, action_noise=0, learning_starts=0)
    model = zeroed(algo, SPEC).model
    model = model._replace(actor=linear(model.actor, jnp.array([0, 0, 0, np.log(3)])))
    action = algo.act(model, None, Obs(jnp.zeros(20_000, int)), KEY, START, explore=True).action
    assert action[:, 0].mean() == pytest.approx(0.4 * 0.5 + 0.6 * 0.75, abs=0.01)
    assert not action[:, 1:].any()
    assert ["epsilon" in algo.schedules(spec) for spec in (SPEC, LINE)] == [True, False]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"multi_pass": True}, "cannot share 2 continuous parts equally among 4"),
        ({"arguments": [[0], [1], [], []]}, "no effect without multi_pass"),
        ({"multi_pass": True, "arguments": [[0], [1]]}, "a list for each of the 4 choices"),
        ({"multi_pass": True, "arguments": [[0], [2], [], []]}, "parts 0 to 1, and no others"),
    ],
)
def test_arguments_that_do_not_fit_the_space(options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("pdqn", partial(Task, "hybrid"), **options)
