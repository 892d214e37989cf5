"""A tree of arrays as a few flat blocks, since a compiled call pays for each array passed."""

from typing import Any

import jax
import numpy as np

from canter.core.arrays import AnyArray, Tree
from canter.jaxutil.tracing import is_debugging

SMALL = 4096  # elements; copying more costs more than passing


class Packing:
    """Arrays of up to `largest` elements share one block for each type. Others stay as they are."""

    def __init__(self, like: Tree, largest: float = SMALL):
        self._like = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in jax.tree.leaves(like)]
        self._structure: Any = jax.tree.structure(like)
        groups: dict[Any, list[int]] = {}
        for index, array in enumerate(self._like):
            groups.setdefault(str(array.dtype) if array.size <= largest else index, []).append(
                index
            )
        self._groups = list(groups.values())

    def pack(self, tree: Tree) -> list[AnyArray]:
        leaves, blocks = jax.tree.leaves(tree), []
        for group in self._groups:
            arrays = [leaves[index] for index in group]
            xp = jax.numpy if any(map(_is_traced, arrays)) else np
            blocks.append(
                arrays[0] if len(group) == 1 else xp.concatenate([*map(xp.ravel, arrays)])
            )
        return blocks

    def unpack(self, blocks: list[AnyArray]) -> Tree:
        """Of NumPy blocks, the arrays are views."""
        leaves = list(self._like)
        for group, block in zip(self._groups, blocks, strict=True):
            if len(group) == 1:
                leaves[group[0]] = block
                continue
            if not (isinstance(block, np.ndarray) or _is_traced(block)):
                block = np.array(block)  # slicing on the device would compile each slice
            start = 0
            for index in group:
                like = self._like[index]
                leaves[index] = block[start : start + like.size].reshape(like.shape)
                start += like.size
        return self._structure.unflatten(leaves)


def _is_traced(array: AnyArray) -> bool:
    """Tell whether the array is traced, or would be but for debugging."""
    return isinstance(array, jax.Array if is_debugging() else jax.core.Tracer)
