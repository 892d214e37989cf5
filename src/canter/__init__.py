"""Canter: deep reinforcement learning on JAX, for Gymnasium and PettingZoo environments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from canter.core.errors import CanterError
from canter.envs import tasks as _tasks

if TYPE_CHECKING:
    from canter import agent, algos
    from canter.data.dataset import Dataset
    from canter.data.loading import load_dataset
    from canter.envs.jax_env import JaxEnv, JaxStep, JaxTeamEnv
    from canter.envs.prompts import PromptTask
    from canter.envs.text import TextEncoder
    from canter.run.checking import Check, check
    from canter.run.evaluation import Evaluation, evaluate
    from canter.run.export.result import Export
    from canter.run.loading import load
    from canter.run.many.results import Sweep
    from canter.run.many.sweeping import sweep
    from canter.run.many.tuning import Tuning, tune
    from canter.run.policy import Policy
    from canter.run.recording import record
    from canter.run.reports.reporting import Report, report
    from canter.run.result import Run
    from canter.run.resuming import resume
    from canter.run.training import train

__all__ = [
    "CanterError",
    "Check",
    "Dataset",
    "Evaluation",
    "Export",
    "JaxEnv",
    "JaxStep",
    "JaxTeamEnv",
    "Policy",
    "PromptTask",
    "Report",
    "Run",
    "Sweep",
    "TextEncoder",
    "Tuning",
    "agent",
    "algos",
    "check",
    "evaluate",
    "load",
    "load_dataset",
    "record",
    "report",
    "resume",
    "sweep",
    "train",
    "tune",
]

_tasks.register()

# Imported on first use, so that `canter --help` and worker processes do not load JAX.
_HOMES = {
    "Check": "run.checking",
    "Dataset": "data.dataset",
    "Evaluation": "run.evaluation",
    "Export": "run.export.result",
    "JaxEnv": "envs.jax_env",
    "JaxStep": "envs.jax_env",
    "JaxTeamEnv": "envs.jax_env",
    "Policy": "run.policy",
    "PromptTask": "envs.prompts",
    "Report": "run.reports.reporting",
    "Run": "run.result",
    "Sweep": "run.many.results",
    "TextEncoder": "envs.text",
    "Tuning": "run.many.tuning",
    "check": "run.checking",
    "evaluate": "run.evaluation",
    "load": "run.loading",
    "load_dataset": "data.loading",
    "record": "run.recording",
    "report": "run.reports.reporting",
    "resume": "run.resuming",
    "sweep": "run.many.sweeping",
    "train": "run.training",
    "tune": "run.many.tuning",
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
