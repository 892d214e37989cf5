"""The imitators follow their demonstrations, whatever the task pays."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, LINE, SETTLING, START, linear, window, zeroed
from gymnasium import spaces
from helpers import those_of, train_small
from logs import bandit

import canter
from canter.algos import GAIL, SQILSAC
from canter.testing.subject import same_arrays, weights

SHOWN = np.linspace(0.4, 0.6, 200)
SIZES = {
    "discriminator_steps": 10,
    "steps": 8000,
    "net_arch": (32, 32),
    "buffer_size": 8000,
    "n_steps": 64,
    "n_epochs": 4,
}


class Contrary(canter.JaxEnv):
    """Pays most for −0.5, or with the other sign least."""

    observation_space, action_space = spaces.Discrete(1), spaces.Box(-1, 1, (1,))

    def __init__(self, sign=1):
        self.sign = sign

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return canter.JaxStep(state, -self.sign * (action[0] + 0.5) ** 2, True)

    def observe(self, state):
        return state


def policy_of(algo, env, **options):
    sizes = {name: x for name, x in SIZES.items() if name == "steps" or those_of(algo, {name: x})}
    return train_small(algo, env, learning_rate=SETTLING, **sizes | options).policy


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "parent"), [("sqil_sac", "sac"), ("gail", "ppo")])
def test_it_does_as_it_was_shown_where_its_parent_does_what_pays(algo, parent):
    data = bandit(SHOWN, -np.ones(200))
    policy, negated = (policy_of(algo, Contrary(sign), data=data) for sign in (1, -1))
    assert policy.act(0)[0] == pytest.approx(0.5, abs=0.1)
    assert same_arrays(weights(policy), weights(negated))
    assert policy_of(parent, Contrary()).act(0)[0] == pytest.approx(-0.5, abs=0.1)


@pytest.mark.parametrize(
    ("form", "expected"),
    [("positive", np.log(4)), ("negative", np.log(0.75)), ("logit", np.log(3))],
)
def test_gails_reward_where_the_discriminator_is_three_quarters_sure(form, expected):
    algo = GAIL(net_arch=(), reward_form=form)
    model = algo.build(LINE, KEY)
    model = replace(model, discriminator=linear(model.discriminator, slopes=jnp.log(3)))
    # It is judged by the action that the environment got, which is clipped.
    assert algo.reward(model, window([[2.5]]).steps).item() == pytest.approx(expected)


@pytest.mark.parametrize("algo", ["sqil_sac", "gail"])
@pytest.mark.parametrize("option", ["saute", "norm_reward", "bounds_map"])
def test_it_has_no_option_for_the_reward_or_for_another_scale_of_actions(algo, option):
    with pytest.raises(canter.CanterError, match=f"no option '{option}'"):
        train_small(algo, Contrary, data=bandit(SHOWN, SHOWN), **{option: True})


def test_sqil_rewards_demonstrated_steps_and_no_others():
    algo = SQILSAC(net_arch=())
    batch = window([[0.0], [0.0]], reward=-7, terminated=True)
    batch = batch._replace(demonstrated=jnp.array([True, False]))
    assert algo.learn(zeroed(algo), batch, KEY, START).priorities.tolist() == [1, 0]
