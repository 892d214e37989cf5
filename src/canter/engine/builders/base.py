"""What start-up asks of a builder. Every refusal comes in its constructor, and compiling after."""

from abc import ABC, abstractmethod
from typing import Any

from canter.core.errors import OptionError, suggestion
from canter.engine.backends.base import Backend
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine

BACKENDS = ("auto", "host", "compiled", "envpool")


class Builder(ABC):
    engine: Engine
    backend_name: str
    notes: list[str]  # for the user, before the run starts

    def initial_rollout_state(self, seed: int) -> Any:
        """Start the first episodes, if they are part of the run's state."""
        return None

    @abstractmethod
    def build(self, state: LearnerState, rollout_state: Any, *, is_resumed: bool) -> Backend:
        """Compile a backend that goes on from these states."""


def check_backend_name(wanted: str) -> None:
    if wanted not in BACKENDS:
        raise OptionError(f"There is no backend {wanted!r}. {suggestion(str(wanted), BACKENDS)}")
