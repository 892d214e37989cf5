import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces

from canter.nets.adam import Adam
from canter.nets.encoders import Encoder
from canter.nets.layers import Convolution, Linear
from canter.nets.network import Network
from canter.nets.sequence.memory import GRU, MANY, SHORT

KEY = jax.random.key(0)


@pytest.mark.parametrize(("inputs", "outputs"), [(6, 1), (6, 3), (9, 5), (5, 9)])
def test_a_dense_layer_has_the_gradients_of_a_plain_product(inputs, outputs):
    layer, x = Linear(inputs, outputs, KEY), jax.random.normal(KEY, (2, 4, inputs))
    own = jax.grad(lambda f, x: jnp.sin(f(x)).sum(), (0, 1))(layer, x)
    plain = jax.grad(lambda f, x: jnp.sin(x @ f.weight + f.bias).sum(), (0, 1))(layer, x)
    for found, expected in zip(jax.tree.leaves(own), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("size", "stride"), [(8, 4), (4, 2), (3, 1)])
def test_a_convolution_is_xlas(size, stride):
    layer, x = Convolution(3, 5, size, stride, KEY), jax.random.normal(KEY, (2, 17, 22, 3))
    reach = size // stride
    kernel = layer.patches.weight.reshape(reach, reach, stride, stride, 3, 5)
    kernel = kernel.swapaxes(1, 2).reshape(size, size, 3, 5)
    layout = "NHWC", "HWIO", "NHWC"
    expected = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, "VALID", None, None, layout)
    np.testing.assert_allclose(layer(x), expected, atol=1e-4)


def test_separate_layers_are_made_orthogonal_without_a_batched_qr():
    """Which can deadlock XLA's threads on a CPU."""
    make = jax.jit(jax.vmap(lambda key: Linear(5, 4, key, gain=2.0).weight))
    keys = jax.random.split(jax.random.key(0), 3)
    assert re.findall(r"(\S+) \S+ = qr\[", str(jax.make_jaxpr(make)(keys)))[0].endswith("f32[5,4]")
    for key, weight in zip(keys, make(keys), strict=True):
        np.testing.assert_allclose(weight.T @ weight, 4 * np.eye(4), atol=1e-5)
        np.testing.assert_allclose(weight, Linear(5, 4, key, gain=2.0).weight, atol=1e-6)


def test_the_encoder_joins_one_hot_and_flat_parts():
    space = spaces.Dict(b=spaces.Discrete(3, start=5), a=spaces.Box(0, 9, (1, 2)))
    features = Encoder(space, KEY)({"a": jnp.array([[[7, 8]]]), "b": jnp.array([6])})
    assert features.tolist() == [[7, 8, 0, 1, 0]]


def test_channels_may_come_first_or_last():
    image = jax.random.randint(KEY, (1, 40, 44, 3), 0, 256).astype(jnp.uint8)
    last = Encoder(spaces.Box(0, 255, (40, 44, 3), np.uint8), KEY)(image)
    first = Encoder(spaces.Box(0, 255, (3, 40, 44), np.uint8), KEY)(image.transpose(0, 3, 1, 2))
    assert last.shape == (1, 512)
    np.testing.assert_allclose(first, last, atol=1e-5)


@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_memory_reaches_the_end_of_an_episode_and_no_further(memory):
    network = Network(spaces.Box(-1, 1, (2,)), (8,), 1, KEY, activation="tanh", memory=memory)
    x, last = jax.random.normal(KEY, (6, 1, 2)), (jnp.arange(6) == 2)[:, None]
    before, after = (
        network.unroll(network.initial_state()[None], x, last) for x in (x, x.at[0].add(1))
    )
    assert (before != after).ravel().tolist() == [True] * 3 + [False] * 3


def test_many_short_sequences_give_what_a_few_do():
    cell, x = GRU(3, KEY), jax.random.normal(KEY, (SHORT, MANY, 3))
    last = x[..., 0] > 1
    many, few = (cell.unroll(x[0, :n], x[:, :n], last[:, :n], None).outputs for n in (MANY, 4))
    np.testing.assert_allclose(many[:, :4], few, atol=1e-6)


def test_adam_with_clipping_is_optaxs():
    chain = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.1))
    ours = theirs = jnp.array([1.0, 2.0])
    adam, state = Adam.of(ours), chain.init(theirs)
    for grads in jnp.array([[3.0, 4.0], [0.1, -0.2], [-6.0, 8.0]]):
        ours, adam = adam.step(ours, grads, 0.1, max_grad_norm=1.0)
        change, state = chain.update(grads, state)
        theirs = theirs + change
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
