from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, repeated, started, zeroed
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from canter.algos import Dreamer
from canter.algos.model_based.world_model import ReplayedSequences
from canter.core.experience import Obs, Step, Window
from canter.core.spec import Spec
from canter.maths.symlog import TwoHot, symexp, symlog, two_hot
from canter.nets.encoders import Encoder
from canter.nets.world_models.decoders import Decoder
from canter.nets.world_models.rssm import sample_codes, unimix

SMALL = {"net_arch": (32,), "recurrent_size": 32, "n_codes": 4, "n_classes": 4, "imagined_steps": 3}


@given(st.floats(-1e6, 1e6, width=32))
def test_two_hot_and_back(x):
    weights = two_hot(jnp.float32(x), 63)
    assert (weights.sum(), np.count_nonzero(weights) <= 2) == (pytest.approx(1), True)
    assert TwoHot(jnp.log(weights)).mean() == pytest.approx(x, rel=1e-4, abs=1e-5)


def test_symlog():
    assert symlog(jnp.array([1 - np.e, 0, np.e**2 - 1])) == pytest.approx([-1, 0, 2])
    assert jax.grad(symexp)(0.0) == 1


def test_a_code_is_drawn_by_its_chances_and_passes_their_gradient():
    probabilities = unimix(jnp.array([[0, np.log(3), -99]]))
    assert probabilities[0] == pytest.approx(0.99 * np.array([0.25, 0.75, 0]) + 0.01 / 3)
    codes = sample_codes(probabilities, jnp.linspace(0, 1, 3000, endpoint=False)[:, None])
    assert (codes.mean(0), set(codes.ravel().tolist())) == (
        pytest.approx(probabilities[0].tolist(), abs=1e-3),
        {0, 1},
    )
    assert sample_codes(probabilities, None).tolist() == [0, 1, 0]
    assert jax.grad(lambda p: sample_codes(p, None) @ jnp.arange(3.0))(probabilities).tolist() == [
        [0, 1, 2]
    ]


def as_steps(obs, action, reward, next_obs, terminated, truncated):
    flags = terminated, truncated, terminated | truncated
    return Step(Obs(obs), action[..., None], reward, 0 * reward, Obs(next_obs), *flags)


def test_an_episodes_last_observation_is_a_frame_of_its_own():
    t = jnp.arange(6)[:, None]
    sequences = ReplayedSequences.of(as_steps(10 * t, t, 1.0 + t, 10 * t + 5, t == 0, t == 2))
    assert sequences.obs.value.ravel().tolist() == [0, 5, 10, 15, 25, 30]
    assert sequences.first.ravel().tolist() == [1, 0, 1, 0, 0, 1]
    assert sequences.terminated.ravel().tolist() == [0, 1, 0, 0, 0, 0]
    assert sequences.reward[~sequences.first].tolist() == [1, 2, 3]
    assert sequences.action[~sequences.first].ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("shape", [(84, 84, 4), (3, 10, 12), (37, 9, 1)])
def test_an_image_of_any_size_is_decoded(shape):
    def error():
        encoder = Encoder(spaces.Box(0, 255, shape, np.uint8), KEY)
        decoder = jax.tree.map(jnp.zeros_like, Decoder(encoder, 2, KEY))
        return decoder.error(encoder, jnp.zeros((1, 2)), jnp.full((1, *shape), 255, np.uint8))

    assert jax.jit(error)().tolist() == [np.prod(shape)]


@pytest.mark.slow
@pytest.mark.parametrize("space", [spaces.Discrete(2), spaces.Box(-1, 1, (1,))], ids=str)
def test_it_solves_a_task_of_memory_in_its_dreams_alone(space):
    """A cue, two blank steps, and a reward of 1 if the last action is on the cue's side."""
    cue_key, action_key = jax.random.split(KEY)
    cue, t = (
        jnp.sign(jax.random.normal(cue_key, (64,))),
        jnp.arange(4)[:, None] + jnp.zeros(64, int),
    )
    action = jax.random.uniform(action_key, t.shape, minval=-1)
    reward = 1.0 * (t == 2) * (action * cue > 0)

    def shown(t):
        return jnp.stack([3 * (t == 0) * cue, 3.0 * (t == 2)], axis=-1)

    discrete = isinstance(space, spaces.Discrete)
    steps = as_steps(
        shown(t), 1 * (action > 0) if discrete else action, reward, shown(t + 1), t == 2, t < 0
    )
    algo = Dreamer(learning_rate=0.01, gamma=0.9, pretrain_steps=0, **SMALL)
    state = started(algo, Spec(spaces.Box(-3, 3, (2,)), space))
    model = repeated(algo.update, state, Window(steps, t >= 0, jnp.ones(64)), 600)[0].model

    @jax.jit
    def dreamed_and_done():
        memory = jnp.zeros((64, 32))
        start = algo.belief(model.world, memory, Obs(shown(t[0])), None)
        imagined = algo.imagine(model, start, None, KEY)  # from here on, by the prior alone
        for now in t[:3]:
            action, memory, _ = algo.act(model, memory, Obs(shown(now)), KEY, START, explore=False)
        return TwoHot(model.world.reward(*imagined.belief)).mean()[1:].mean(1), action[:, 0]

    rewards, last = dreamed_and_done()
    assert rewards == pytest.approx([0, 0, 1], abs=0.15)
    assert ((last > 0) == (cue > 0)).all()


def test_a_dream_obeys_the_true_mask_and_then_the_predicted_ones():
    algo = Dreamer(**SMALL)
    spec = Spec(spaces.Discrete(1), spaces.MultiDiscrete([3, 2]), masked=True)

    @jax.jit
    def actions():
        model = jax.tree.map(jnp.zeros_like, algo.build(spec, KEY))
        foreseen = jnp.array([1.0, -1, 1, -2, -1])  # nothing of the second part seems legal
        model = eqx.tree_at(lambda m: m.world.legal.output.bias, model, foreseen)
        obs = Obs(jnp.zeros(200, int), jnp.tile(jnp.array([0, 1, 0, 1, 0], bool), (200, 1)))
        start = algo.belief(model.world, jnp.zeros((200, 32)), obs, None)
        return algo.imagine(model, start, obs.mask, KEY).action

    first, later, _ = ({*map(tuple, step)} for step in actions().tolist())
    assert (first, later) == ({(1, 0)}, {(0, 1), (2, 1)})


def one_sequence():
    t = jnp.arange(3)[:, None]
    return as_steps(0 * t, 0.0 * t, 0.0 * t, 0 * t, t < 0, t < 0)


def test_the_kl_trains_the_prior_five_times_as_hard_as_the_posterior_and_has_free_bits():
    algo = Dreamer(**SMALL | {"n_codes": 1, "n_classes": 2})
    blank = zeroed(algo).model.world

    @jax.jit
    @partial(jax.value_and_grad, argnums=(0, 1))
    def term(prior, posterior, weights):
        def biases(world):
            return world.rssm.predictor.output.bias, world.rssm.observer.output.bias

        world = eqx.tree_at(biases, blank, (jnp.array([prior, 0]), jnp.array([posterior, 0])))
        terms, _ = world.loss(ReplayedSequences.of(one_sequence()), KEY)
        return weights @ jnp.concatenate([terms["loss/dynamics"], terms["loss/representation"]])

    (dynamics, grads), (representation, other_grads) = (term(-2.0, 2.0, w) for w in jnp.eye(2))
    assert dynamics == pytest.approx(5 * representation)
    assert (np.sign([*grads, *other_grads]) == [-1, 0, 0, 1]).all()
    near, grads = term(-0.1, 0.1, jnp.ones(2))
    assert (near, *grads) == pytest.approx((0.6, 0, 0))


def test_the_actor_learns_from_returns_over_their_spread_and_pays_for_saturating(monkeypatch):
    options = {"imagined_steps": 1, "ent_coef": 0, "output_penalty": 0.25, "pretrain_steps": 0}
    algo, ones = Dreamer(**SMALL | options), jnp.ones((1, 3))
    monkeypatch.setattr(Dreamer, "returns", lambda *_: (50 * ones, 0 * ones, ones))
    state = zeroed(algo)
    actor = eqx.tree_at(lambda net: net.output.bias, state.model.latent_actor, jnp.array([2.0, 0]))
    update = jax.jit(algo.update)
    for spread, divisor in [(0.0, 1), (10 / 0.99, 10)]:
        moved = state.with_parts(spread=jnp.float32(spread), latent_actor=actor)
        metrics = update(moved, Window(one_sequence(), ones.T > 0, jnp.ones(1)), KEY, START).metrics
        assert metrics["loss/policy"] == pytest.approx(-50 / divisor + 0.25 * 2**2)
