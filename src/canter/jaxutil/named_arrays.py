"""Trees of arrays under the names that files hold them by."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import jax
import numpy as np

from canter.core.arrays import Tree
from canter.core.errors import StorageError


def arrays_by_name(tree: Tree) -> dict[str, Any]:
    """Return the arrays of a tree by name.

    A name joins the fields that lead to the array with dots.
    """

    def part(key: Any) -> str:
        return quote(jax.tree_util.keystr((key,), simple=True)).replace(".", "%2E")

    return {".".join(map(part, path)): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def tree_from_arrays(like: Tree, arrays: dict[str, np.ndarray], path: Path) -> Tree:
    """Return a tree such as `like`, from the arrays that were read at `path`."""
    leaves = []
    for name, wanted in arrays_by_name(like).items():
        if name not in arrays:
            raise StorageError(f"{path} does not fit its options: it has no array {name!r}.")
        found = arrays[name]
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            raise StorageError(
                f"{path} does not fit its options: {name!r} is {found.dtype}{list(found.shape)}, "
                f"not {wanted.dtype}{list(wanted.shape)}."
            )
        leaves.append(found)
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
