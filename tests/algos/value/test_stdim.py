"""dqn_stdim and ppo_stdim."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, fitted, window
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import DQNSTDIM, PPO, PPOSTDIM
from canter.algos.policy_gradient.ppo import compute_advantages
from canter.core.spec import Spec
from canter.nets.contrast import Contrast
from canter.nets.network import Network
from canter.testing.jax_tasks import Drift
from canter.testing.subject import weights

SPEC, PLACES = Spec(spaces.Discrete(32), spaces.Discrete(2)), jnp.arange(32)


class Ring(canter.JaxEnv):
    observation_space, action_space = SPEC.observation_space, SPEC.action_space

    def __init__(self, in_order):
        self.in_order = in_order

    def reset(self, key):
        return jax.random.randint(key, (), 0, 32)

    def step(self, state, action, key):
        return canter.JaxStep((state + 1) % 32 if self.in_order else self.reset(key), 0.0)

    def observe(self, state):
        return state


def test_each_place_on_a_ring_learns_its_successor():
    algo, later = DQNSTDIM(net_arch=(32,), contrast_weight=1), (PLACES + 1) % 32
    model = fitted(algo, SPEC, window(0 * PLACES[:, None], obs=PLACES, next_obs=later), 500)
    assert model.contrast.losses(model.q, PLACES, later, None).max() < np.log(2)  # so it is first


def test_the_contrast_alone_moves_the_hidden_layers():
    algo, batch = DQNSTDIM(net_arch=(8,)), window([[0], [0]], obs=[0, 1], next_obs=[1, 2])
    model = algo.build(SPEC, KEY)
    grads = jax.grad(lambda own: algo.loss(own, model, batch, KEY).terms["loss/contrast"])(model)
    assert grads.q.hidden[0].weight.any()
    assert not grads.q.output.weight.any()


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn_stdim", "ppo_stdim"])
@pytest.mark.parametrize(("in_order", "lowest", "highest"), [(True, 0, 1.2), (False, 3.3, 3.6)])
def test_only_a_true_successor_can_be_told(algo, in_order, lowest, highest):
    """Chance is ln 32 = 3.47. A place that comes twice in a batch leaves a loss above 0."""
    options = {"steps": 3200, "log_every": 320, "contrast_weight": 1, "learning_rate": 0.01}
    run = train_small(algo, Ring(in_order), **options)
    assert lowest < run.metrics[-1]["loss/contrast"] < highest


def test_ppo_stdim_adds_its_share_of_the_contrast_to_ppos_loss():
    options = {"net_arch": (8,), "n_envs": 4, "n_steps": 1}
    algo = PPOSTDIM(contrast_weight=0.5, **options)
    model = jax.tree.map(jnp.zeros_like, algo.build(SPEC, KEY))  # so it guesses one place of four
    steps = window([[0]] * 4, obs=PLACES[:4]).steps._replace(extras=algo.begin(model))
    batch = compute_advantages(algo, model, steps)
    added = algo.loss(model, batch, START)[0] - PPO(**options).loss(model, batch, START)[0]
    assert added == pytest.approx(0.5 * np.log(4))


@pytest.mark.slow
def test_without_its_weight_ppo_stdim_is_ppo():
    plain = weights(train_small("ppo", Drift).policy)
    for weight, same in (0, True), (1, False):
        own = weights(train_small("ppo_stdim", Drift, contrast_weight=weight).policy)
        assert all(np.allclose(own[name], x, atol=1e-6) for name, x in plain.items()) == same


def test_an_image_has_a_second_term_between_patches():
    network = Network(spaces.Box(0, 255, (12, 12, 1), np.uint8), (), 1, KEY, activation="relu")
    blank = jnp.zeros((4, 12, 12, 1), jnp.uint8)
    losses = Contrast(network, KEY).losses(network, blank, blank, None)
    assert losses.tolist() == pytest.approx([2 * np.log(4)] * 4)
