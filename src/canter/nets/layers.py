"""Dense, normalising and convolutional layers."""

from contextlib import AbstractContextManager

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

NARROW = 4  # outputs
_ROUNDED = "BF16_BF16_F32"


def in_bfloat16() -> AbstractContextManager:
    """Matrix products that are traced within it round their factors, and still sum in float32."""
    return jax.default_matmul_precision(_ROUNDED)


def _dot(a: Array, b: Array) -> Array:
    if jax.config.values["jax_default_matmul_precision"] != _ROUNDED:
        return a @ b
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)  # a CPU would ignore the setting alone
    return jnp.dot(a, b, precision="default", preferred_element_type=jnp.float32)


@jax.custom_vjp
def _product(x: Float[Array, "n i"], weight: Float[Array, "i o"]) -> Float[Array, "n o"]:
    """Return `x @ weight`.

    On a CPU, XLA's own form of the weight's gradient misses its quick kernels.
    """
    return _dot(x, weight)


def _product_gradients(kept: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, weight = kept
    inputs, outputs = weight.shape
    apart = jax.lax.optimization_barrier  # keeps a transposition from being folded in again
    if outputs <= NARROW:
        by_weight = jnp.stack([_dot(column, x) for column in cotangent.T], axis=1)
    elif outputs < inputs:
        by_weight = _dot(apart(cotangent.T), x).T
    else:
        by_weight = _dot(apart(x.T), cotangent)
    return _dot(cotangent, weight.T), by_weight


_product.defvjp(lambda x, weight: (_dot(x, weight), (x, weight)), _product_gradients)


def _is_on_a_cpu() -> bool:
    device = jax.config.values["jax_default_device"] or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def _orthogonal(key: PRNGKeyArray, shape: tuple[int, int], gain: float) -> Array:
    """Make one matrix at a time, even under `vmap`.

    On a CPU, a batched QR blocks one of XLA's threads while it waits for the others. As many of
    them at once as there are cores would wait for ever.
    """
    draw = jax.nn.initializers.orthogonal(gain)
    return jax.custom_batching.sequential_vmap(lambda key: draw(key, shape))(key)


class Linear(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray, gain: float | None = None):
        """With a `gain` the weights are orthogonal and the bias zero; else both are uniform in
        ±1/√inputs.
        """
        if gain is None:
            limit = max(inputs, 1) ** -0.5
            both = jax.random.uniform(key, (inputs + 1, outputs), minval=-limit, maxval=limit)
            self.weight, self.bias = both[1:], both[0]
        else:
            self.weight = _orthogonal(key, (inputs, outputs), gain)
            self.bias = jnp.zeros(outputs)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        # XLA's quick matrix products want exactly one batch axis.
        product = _product if _is_on_a_cpu() else _dot
        y = product(x.reshape(-1, x.shape[-1]), self.weight)
        return (y + self.bias).reshape(*x.shape[:-1], -1)


class LayerNorm(eqx.Module):
    """This is layer normalisation (Ba, Kiros and Hinton 2016), over the last axis."""

    scale: Float[Array, " size"]
    shift: Float[Array, " size"]

    def __init__(self, size: int):
        self.scale, self.shift = jnp.ones(size), jnp.zeros(size)

    def __call__(self, x: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
        centred = x - x.mean(-1, keepdims=True)
        spread = jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return centred * spread * self.scale + self.shift


class Convolution(eqx.Module):
    """This is an unpadded convolution whose size is a multiple of its stride.

    It is a dense layer over patches, because inside a compiled loop on a CPU the gradient of XLA's
    own convolution is about ten times slower.
    """

    patches: Linear
    size: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, key: PRNGKeyArray):
        self.patches = Linear(size * size * inputs, outputs, key, gain=2**0.5)
        self.size, self.stride = size, stride

    def side_after(self, side: int) -> int:
        return (side - self.size) // self.stride + 1

    def __call__(self, x: Float[Array, "batch h w inputs"]) -> Float[Array, "batch y x outputs"]:
        batch, height, width, _ = x.shape
        stride, reach = self.stride, self.size // self.stride
        rows, columns = height // stride, width // stride
        # Fold each stride × stride block into the channels; what is left has a stride of one.
        x = x[:, : rows * stride, : columns * stride].reshape(batch, rows, stride, columns, -1)
        x = x.swapaxes(2, 3).reshape(batch, rows, columns, -1)
        shifted = [
            x[:, down : down + self.side_after(height), right : right + self.side_after(width)]
            for down in range(reach)
            for right in range(reach)
        ]
        return self.patches(jnp.concatenate(shifted, axis=-1))
