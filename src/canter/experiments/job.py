"""One run of many: how it starts or goes on, and what is kept of it."""

import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gymnasium as gym

from canter.core.credentials import scrubbed
from canter.core.errors import CanterError, StorageError, summary
from canter.evaluation.evaluating import final_score
from canter.runs import folder
from canter.runs.result import Run
from canter.training.new_run import train
from canter.training.resuming import resume

# These say where and how a run is carried out, and so may change when it goes on.
PLACEMENT = "workers", "worker_timeout", "collectors", "collector_steps", "device", "world_size"
_OWN_CODE = "algo", "encoder", "env", "eval_env", "bounds", "callback"
_GIVEN_AGAIN = *_OWN_CODE, "env_kwargs", "data", "data_kwargs"

Status = Literal["waiting", "interrupted", "failed", "finished"]


class Result(NamedTuple):
    status: Status
    steps: int | None = None
    return_mean: float | None = None
    cost_mean: float | None = None
    seconds: float | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def failure(cls, error: BaseException) -> "Result":
        if isinstance(error, CanterError):
            return cls("failed", error=str(error))
        trace = scrubbed("".join(traceback.format_exception(error)))
        return cls("failed", error=f"{summary(error)}\n{trace}")


@dataclass(frozen=True)
class Job:
    keywords: dict[str, Any]  # of `train`
    path: Path | None
    entries: dict[str, Any]  # of Gymnasium's registry, which another process may lack

    @classmethod
    def of(cls, keywords: dict[str, Any], path: Path | None = None) -> "Job":
        ids = [keywords.get(name) for name in ("env", "eval_env")]
        known = [name for name in ids if isinstance(name, str) and name in gym.registry]
        return cls(keywords, path, {name: gym.registry[name] for name in known})

    @property
    def checkpoint(self) -> Path | None:
        path = self.path and self.path / folder.CHECKPOINT
        return path if path and path.exists() else None

    def __call__(self) -> Result:
        return self.result_of(self._run)

    def result_of(self, run_it: Callable[[], Run]) -> Result:
        """Never raise for what went wrong in the run."""
        started = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            try:
                result = self._scored(run_it())
            except KeyboardInterrupt:
                result = Result("interrupted")
            except (Exception, SystemExit) as error:
                result = Result.failure(error)
        said = tuple(dict.fromkeys(scrubbed(str(warning.message)) for warning in caught))
        return result._replace(seconds=time.perf_counter() - started, warnings=said)

    def _run(self) -> Run:
        gym.registry.update(self.entries)
        if self.path is not None and not (self.path.parent / folder.SWEEP).exists():
            raise StorageError(
                f"The machine of this run does not see {self.path.parent}. On a cluster, out must "
                "be a folder that all machines share."
            )
        if self.path is None or self.checkpoint is None:
            return train(**self.keywords, out=self.path, overwrite=True, progress=False)
        again = {k: v for k, v in self.keywords.items() if k in (*_GIVEN_AGAIN, *PLACEMENT)}
        return resume(self.path, **again, progress=False)

    def _scored(self, run: Run) -> Result:
        if run.interrupted:
            return Result("interrupted", run.steps)
        places = (self.keywords.get(name) for name in ("env", "eval_env"))
        return Result("finished", run.steps, *final_score(run, *places))
