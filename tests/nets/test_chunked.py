import jax
import jax.numpy as jnp
import numpy as np
import pytest

from canter.nets.chunked import mean_in_pieces


@pytest.mark.parametrize("count", [7, 12, 32])
def test_pieces_change_neither_the_value_nor_the_gradient(count):
    def loss(params, rows):
        return jnp.tanh(rows["x"] @ params).mean()

    params, rows = jnp.array([0.5, -1.0]), {"x": np.random.default_rng(0).random((count, 2))}
    value, grads = jax.value_and_grad(lambda p: 3 * mean_in_pieces(loss, p, rows, 10**9))(params)
    np.testing.assert_allclose(value, 3 * loss(params, rows), rtol=1e-5)
    np.testing.assert_allclose(grads, 3 * jax.grad(loss)(params, rows), rtol=1e-5)
