"""The support of a categorical critic, whose atoms follow the returns that have been seen."""

from typing import Annotated, Any, Self, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field, model_validator

from canter.core.options import Options, Size
from canter.core.units import Reward, Units

ATOM_OPTIONS = "n_atoms", "v_min", "v_max", "gamma"
MARGIN = 0.1  # of the range of the returns seen, on each side, so that better ones can be learned


class AtomOptions(Options):
    n_atoms: Annotated[Size, Field(ge=2)] = 51
    """Atoms of the return distribution."""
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


WithAtoms = TypeVar("WithAtoms", bound=AtomOptions)


def with_support(options: WithAtoms, units: Units) -> WithAtoms:
    """Fill in any end of the support that the user left open, from the returns seen."""
    if units.return_range is None:
        return options
    low: Any = options.v_min
    high: Any = options.v_max
    lowest, highest = units.return_range
    margin = jnp.where(highest > lowest, MARGIN * (highest - lowest), 1)
    if low is None:
        low = (lowest if high is None else jnp.minimum(lowest, high)) - margin
    if high is None:
        high = jnp.maximum(highest, low) + margin
    return options.model_copy(update={"v_min": low, "v_max": high})


def atoms(options: AtomOptions) -> Float[Array, " atoms"]:
    assert options.v_min is not None
    assert options.v_max is not None
    return jnp.linspace(options.v_min, options.v_max, options.n_atoms)
