"""The public names, and where each one lives. lazy-loader reads this file."""

from . import agent, algos
from .core.errors import CanterError
from .datasets.dataset import Dataset
from .datasets.loading import load_dataset
from .envs.jax.env import JaxEnv, JaxStep, JaxTeamEnv
from .envs.text.encoder import TextEncoder
from .envs.text.prompts import PromptTask
from .evaluation.checking import Check, check
from .evaluation.evaluating import Evaluation, evaluate
from .evaluation.recording import record
from .experiments.sweeps.results import Sweep
from .experiments.sweeps.sweeping import sweep
from .experiments.tuning.tuning import Tuning, tune
from .policy.onnx.result import Export
from .policy.policy import Policy
from .reports.reporting import Report, report
from .runs.loading import load
from .runs.result import Run
from .training.new_run import train
from .training.resuming import resume

__version__: str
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
