"""A return's distribution as chances of fixed atoms (Bellemare, Dabney and Munos 2017)."""

from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Float
from pydantic import Field, model_validator

from canter.core.agent import Algorithm
from canter.core.options import Size
from canter.core.units import Reward, Units
from canter.maths.losses import projected
from canter.maths.returns import Transition

ATOM_OPTIONS = "n_atoms", "v_min", "v_max", "gamma"
MARGIN = 0.1  # of the range of the returns seen, on each side, so that better ones can be learned

Logits = Float[Array, "batch atoms"]


class Atoms(Algorithm):
    n_atoms: Annotated[Size, Field(ge=2)] = 51
    """Values that the return can take."""
    v_min: Reward | None = None
    """The lowest atom. None follows the lowest discounted return seen."""
    v_max: Reward | None = None
    """The highest atom. None follows the highest discounted return seen."""

    @model_validator(mode="after")
    def _check_support(self) -> Self:
        if self.v_min is None or self.v_max is None:
            return self
        if type(self.v_min) is not type(self.v_max):
            raise ValueError("v_min and v_max must both be numbers, or both be normalized.")
        if self.v_min >= self.v_max:
            raise ValueError(f"v_min={self.v_min:g} must be below v_max={self.v_max:g}.")
        return self

    @property
    def needs_return_range(self) -> bool:
        return self.v_min is None or self.v_max is None

    def in_units(self, units: Units) -> Self:
        converted = super().in_units(units)
        if units.return_range is None:
            return converted
        low: Any = converted.v_min
        high: Any = converted.v_max
        lowest, highest = units.return_range
        margin = jnp.where(highest > lowest, MARGIN * (highest - lowest), 1)
        if low is None:
            low = (lowest if high is None else jnp.minimum(lowest, high)) - margin
        if high is None:
            high = jnp.maximum(highest, low) + margin
        return converted.model_copy(update={"v_min": low, "v_max": high})

    @property
    def atoms(self) -> Float[Array, " atoms"]:
        assert self.v_min is not None
        assert self.v_max is not None
        return jnp.linspace(self.v_min, self.v_max, self.n_atoms)

    def divergence(
        self, logits: Logits, next_logits: Logits, batch: Transition
    ) -> Float[Array, " batch"]:
        """From the projected target. It has the gradient of the cross-entropy in algorithm 1."""
        moved = batch.reward[:, None] + batch.discount[:, None] * self.atoms
        wanted = jax.lax.stop_gradient(projected(moved, jax.nn.softmax(next_logits), self.atoms))
        return (xlogy(wanted, wanted) - wanted * jax.nn.log_softmax(logits)).sum(-1)
