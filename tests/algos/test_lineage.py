"""An algorithm has one line of descent, and at most three ancestors with behaviour."""

import inspect

import pytest

from canter.algos.registry import REGISTRY
from canter.core.algorithm import Online


def has_behaviour(kind):
    """Checks of options, whose names start with an underscore, only declare what is valid."""
    members = (x for name, x in vars(kind).items() if not name.startswith(("_", "model_")))
    return any(inspect.isfunction(x) or isinstance(x, property | classmethod) for x in members)


@pytest.mark.parametrize("name", REGISTRY)
def test_its_ancestors(name):
    ancestors = [kind for kind in REGISTRY[name].__mro__[1:] if kind not in Online.__mro__]
    line = list(filter(has_behaviour, ancestors))
    assert len(line) <= 3
    assert all(map(issubclass, line, line[1:]))
