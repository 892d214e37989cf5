"""What `train` and `resume` return, and what a callback sees while they work."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Self

from canter.policy.policy import Policy
from canter.runs.metrics import Row


class Run:
    """This is a run as it stands.

    Attributes:
        config: The resolved options, as in config.json.
        path: The run folder as an absolute path, or None.
        backend: "compiled", "host" or "envpool".
        steps, updates: Environment steps and gradient steps so far. Offline, both are the latter.
        interrupted: Whether Ctrl-C ended it.
        within_limit: Whether it ended within `cost_limit`. None without a limit or a measurement.
        warnings: Once it has ended, the signs that it went wrong, each with the option to try.
        seconds: The time that this call took, of which `compile_seconds` went on compiling.
        steps_per_second: This call's rate, without compiling, evaluating and saving.
    """

    def __init__(
        self,
        config: dict[str, Any],
        path: Path | None,
        policy: Callable[[], Policy],
        metrics: Callable[[], list[Row]],
    ):
        self.config, self.path = config, path
        self.backend: str = config["backend"]
        self.steps = self.updates = 0
        self.interrupted = False
        self.within_limit: bool | None = None
        self.warnings: list[str] = []
        self.seconds = self.compile_seconds = self.steps_per_second = 0.0
        self._policy, self._metrics = policy, metrics
        self.last_row: Row = {}

    @property
    def policy(self) -> Policy:
        """Return the latest policy. Later training does not change it."""
        return self._policy()

    @property
    def metrics(self) -> list[Row]:
        """Return every row so far, those from before a resume included."""
        return self._metrics()

    def detach(self, policy: Policy, metrics: Callable[[], list[Row]]) -> None:
        """Keep the results, and let go of the training state, replay above all."""
        self._policy, self._metrics = lambda: policy, cache(metrics)

    def __repr__(self) -> str:
        return f"<canter.Run: {title(self.config)}, {self.steps:,} steps>"


class FailedRun(Run):
    """This is what an exception carries. It stays behind if that is sent to another process."""

    @classmethod
    def of(cls, run: Run) -> Self:
        failed = cls.__new__(cls)
        vars(failed).update(vars(run))
        return failed

    def __reduce__(self) -> tuple:
        return type(None), ()


def title(config: dict[str, Any]) -> str:
    return f"{config['algo']} on {config['env'] or Path(config['data']).name}"
