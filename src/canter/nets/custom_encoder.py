"""A user's Equinox module, in the place of the usual encoder."""

from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.arrays import Tree
from canter.core.errors import OptionError, summary
from canter.core.names import name_of
from canter.core.spaces import CustomEncoded, assemble, blank, leaves, pick, to_json
from canter.jaxutil.tracing import for_each, shapes_of


@dataclass(frozen=True)
class _Skeleton:
    """This is all of the module but its weights.

    Two of one class and space are equal, lambdas or not.
    """

    identity: tuple[int, str]
    space: CustomEncoded = field(compare=False)
    structure: Any = field(compare=False)
    parts: list[tuple[str, Any]] = field(compare=False)  # by name; None for a weight


class CustomEncoder(eqx.Module):
    weights: dict[str, Array]
    skeleton: _Skeleton = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def __init__(self, space: CustomEncoded, key: PRNGKeyArray):
        module, self.size = _checked(space, key)
        found, structure = jax.tree.flatten_with_path(module)
        named = [(jax.tree_util.keystr(path, simple=True, separator="/"), x) for path, x in found]
        self.weights = {n: jnp.asarray(x, jnp.float32) for n, x in named if eqx.is_inexact_array(x)}
        parts = [(name, None if name in self.weights else x) for name, x in named]
        identity = id(space.encoder), str(to_json(space.inner))
        self.skeleton = _Skeleton(identity, space, structure, parts)

    def __call__(self, value: Tree) -> Float[Array, "*batch features"]:
        skeleton, space = self.skeleton, self.skeleton.space.inner
        module = skeleton.structure.unflatten(self.weights.get(n, x) for n, x in skeleton.parts)
        arrays = [(jnp.asarray(pick(value, path)), leaf.shape) for path, leaf in leaves(space)]
        rows = assemble(space, (x.reshape(-1, *shape) for x, shape in arrays))
        first, shape = arrays[0]
        features = for_each(lambda row: module(row))(rows).astype(jnp.float32)
        return features.reshape(*first.shape[: first.ndim - len(shape)], self.size)


def _checked(space: CustomEncoded, key: PRNGKeyArray) -> tuple[Any, int]:
    """Return the module, and how many features it gives."""
    who = f"The encoder {name_of(space.encoder)}"
    try:
        module = space.encoder(space.inner, key)
    except Exception as error:
        raise OptionError(f"{who}, made with (space, key), raised {summary(error)}") from error
    if not (isinstance(module, eqx.Module) and callable(module)):
        raise OptionError(f"{who} must be an equinox.Module with a __call__ method.")
    for path, x in jax.tree.leaves_with_path(module):
        if isinstance(x, jax.Array) and not eqx.is_inexact_array(x):
            raise OptionError(
                f"{who} holds {x.dtype} values in {jax.tree_util.keystr(path)}, but all its JAX "
                "arrays are learned. Keep whole numbers in a tuple or a NumPy array."
            )
    try:
        features = shapes_of(lambda obs: module(obs), blank(space.inner))
    except Exception as error:
        raise OptionError(f"{who}, given one observation, raised {summary(error)}") from error
    shape = getattr(features, "shape", None)
    if shape is None or len(shape) != 1:
        found = type(features).__name__ if shape is None else f"the shape {shape}"
        raise OptionError(f"{who} must turn one observation into one vector, not {found}.")
    return module, shape[0]
