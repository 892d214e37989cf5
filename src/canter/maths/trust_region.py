"""Steps within ½ xᵀHx ≤ δ, where H is known only by its products with vectors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Vector = Float[Array, " size"]
Scalar = Float[Array, ""]

TINY = 1e-20


def conjugate_gradient(product: Callable[[Vector], Vector], b: Vector, iterations: int) -> Vector:
    """Return H⁻¹b, approximately."""

    def refine(_: int, carried: tuple[Vector, Vector, Vector]) -> tuple[Vector, Vector, Vector]:
        x, residual, direction = carried
        image, squared = product(direction), residual @ residual
        length = squared / jnp.maximum(direction @ image, TINY)
        residual -= length * image
        onward = residual + (residual @ residual) / jnp.maximum(squared, TINY) * direction
        return x + length * direction, residual, onward

    return jax.lax.fori_loop(0, iterations, refine, (jnp.zeros_like(b), b, b))[0]


def natural_step(g: Vector, natural_g: Vector, delta: float) -> Vector:
    """Maximise gᵀx. `natural_g` is H⁻¹g."""
    return jnp.sqrt(2 * delta / jnp.maximum(g @ natural_g, TINY)) * natural_g


def constrained_step(
    g: Vector, natural_g: Vector, b: Vector, natural_b: Vector, c: Scalar, delta: float
) -> Vector:
    """Maximise gᵀx subject to c + bᵀx ≤ 0 or, if no step meets that, minimise bᵀx.

    This solves equation 11 of Achiam et al. 2017. Where the constraint binds, the step is the
    shortest one to its plane, plus all that the region has left along the plane.
    """
    free = natural_step(g, natural_g, delta)
    s = jnp.maximum(b @ natural_b, TINY)
    along = natural_g - (b @ natural_g) / s * natural_b
    room = delta - 0.5 * c**2 / s
    # The floor matters where g and b are parallel, and `along` is only rounding.
    gain = jnp.maximum(g @ along, 1e-4 * (g @ natural_g) + TINY)
    on_plane = -c / s * natural_b + jnp.sqrt(2 * jnp.maximum(room, 0) / gain) * along
    recovery = -natural_step(b, natural_b, delta)
    return jnp.where(c + b @ free <= 0, free, jnp.where(room > 0, on_plane, recovery))
