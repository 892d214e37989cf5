"""Canter: deep reinforcement learning on JAX, for any Gymnasium environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from canter.core.errors import CanterError

if TYPE_CHECKING:
    from canter import agent, algos
    from canter.envs.jax_env import JaxEnv, JaxStep
    from canter.run.api import resume, train
    from canter.run.evaluation import Evaluation, evaluate
    from canter.run.loading import load
    from canter.run.policy import Policy
    from canter.run.result import Run

__all__ = [
    "CanterError",
    "Evaluation",
    "JaxEnv",
    "JaxStep",
    "Policy",
    "Run",
    "agent",
    "algos",
    "evaluate",
    "load",
    "resume",
    "train",
]

# Imported on first use, so that `canter --help` and worker processes do not load JAX.
_HOMES = {
    "Evaluation": "run.evaluation",
    "JaxEnv": "envs.jax_env",
    "JaxStep": "envs.jax_env",
    "Policy": "run.policy",
    "Run": "run.result",
    "evaluate": "run.evaluation",
    "load": "run.loading",
    "resume": "run.api",
    "train": "run.api",
}


def __getattr__(name: str) -> Any:
    if name in ("agent", "algos"):
        return import_module(f"canter.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("canter")
    if name in _HOMES:
        return getattr(import_module(f"canter.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'canter' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
