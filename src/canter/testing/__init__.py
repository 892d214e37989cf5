"""The contract suite, for an algorithm of your own as for Canter's. It needs the testing extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from canter.testing.suite import contract

__all__ = ["contract"]


def __getattr__(name: str) -> Any:
    """Import the contract on first use, since worker processes import the tasks, and need no
    JAX.
    """
    if name != "contract":
        raise AttributeError(f"module 'canter.testing' has no attribute {name!r}")
    pytest = import_module("canter.system.extras").import_extra("pytest", "The contract", "testing")
    pytest.register_assert_rewrite("canter.testing.guarantees", "canter.testing.shared_runs")
    return import_module("canter.testing.suite").contract
