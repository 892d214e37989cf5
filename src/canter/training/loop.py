"""The one loop. It advances a backend, and at set step counts logs, evaluates and saves."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from canter.core.algorithm import Online
from canter.core.errors import CanterError, DivergedError
from canter.core.schedule import Clock
from canter.engine.backends.base import Backend
from canter.evaluation.assessment import StoppedError, assess
from canter.evaluation.evaluating import Evaluator
from canter.jaxutil import counter
from canter.jaxutil.named_arrays import tree_from_arrays
from canter.jaxutil.precision import in_32_bits, with_users_x64
from canter.policy.batched import KIND as POLICY
from canter.policy.batched import BatchedPolicy
from canter.policy.policy import Policy
from canter.policy.team_policy import wrap_policy
from canter.reports import one_run
from canter.runs import folder, limits
from canter.runs.config import Config
from canter.runs.diagnosis import TrainingWarning, diagnose
from canter.runs.metrics import MetricsLog, Row
from canter.runs.migration.format_1 import read_upgraded
from canter.runs.outline import Outline
from canter.runs.result import FailedRun, Run
from canter.system.files import read_header, write_text, writing
from canter.system.signals import shielded
from canter.training import checkpoint
from canter.training.progress import Display

Callback = Callable[[Row, Run], Any]

SECONDS_BETWEEN_SAVES = 60
LARGEST_SHARE_OF_TIME_SAVING = 0.05


class Loop:
    def __init__(
        self,
        config: Config,
        backend: Backend,
        evaluator: Evaluator | None,
        log: MetricsLog,
        display: Display,
        path: Path | None,
        callback: Callback | None,
    ):
        self._config, self._settings = config, config.settings
        self._backend, self._actor, self._evaluator = backend, backend.engine.actor, evaluator
        self._log, self._display, self._path, self._callback = log, display, path, callback
        self._snapshot: tuple[int, Policy] | None = None
        self._saved_steps: int | None = None
        self._save_at = self._report_at = time.monotonic() + SECONDS_BETWEEN_SAVES
        self._best = -np.inf
        if path is not None and (path / folder.BEST).exists():
            score = read_header(path / folder.BEST, POLICY)["score"]
            self._best = self._best if score is None else score  # a user may have saved it
        self._outline = Outline(log.rows(), config.algo.cost_limit)
        self.row_is_due = False  # a stop cut the evaluation for it short
        self.run = Run(config.to_json(), path, self._policy, lambda: list(log.rows()))
        self.run.last_row = self._outline.last
        self._count()

    def run_with_pauses(self, signalled: Callable[[], bool]) -> Iterator[None]:
        """Train to the planned step, or until a callback or a signal stops it.

        It yields at each pause, so that the runs of a batch can take turns.
        """
        try:
            self._display.start(self.run.steps, self._settings.steps)
            if self.run.steps == 0:
                self._save()
            yield from self._train(signalled)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._backend.is_intact &= not isinstance(error, DivergedError)
            # The same signal may have ended a simulator's own process.
            is_stop = isinstance(error, KeyboardInterrupt) or signalled()
            if not (is_stop and self._backend.is_intact):
                self._salvage(error)
                raise
            self.run.interrupted = True
        finally:
            with suppress(OSError):  # the terminal is gone after SIGHUP
                self._display.close()
        try:
            self._conclude()
        except CanterError as error:
            self._salvage(error, save=False)
            raise
        self.run.detach(self._policy(), self._log.lasting())
        if not self.run.interrupted:
            rows = self._outline.rows()
            self.run.within_limit = limits.judge(self._config.algo.cost_limit, rows)
            self.run.warnings = diagnose(self.run.config, rows)
            for text in self.run.warnings:
                warnings.warn(text, TrainingWarning, stacklevel=5)

    def reevaluate_best(self) -> None:
        """Evaluate the best policy again, on a changed task.

        If it cannot be the best there, it is kept under another name.
        """
        if self._path is None or not (file := self._path / folder.BEST).exists():
            return
        arrays = read_upgraded(file, POLICY, self._config.metadata.algo)
        weights = tree_from_arrays(self._backend.weights(), arrays, file)
        self._best, best = -np.inf, BatchedPolicy(self._actor, weights, self._config.metadata)
        if self._evaluator is not None:
            self._keep_if_best(best, assess(self._evaluator, best, bool, against_random=False))
        if self._best == -np.inf:
            with writing(file):
                file.replace(file.with_stem(f"best-until-{self.run.steps}"))

    def _train(self, signalled: Callable[[], bool]) -> Iterator[None]:
        settings, backend = self._settings, self._backend
        intervals = settings.log_every, settings.eval_every, settings.checkpoint_every
        first_step, seconds = backend.steps, 0.0
        if self.row_is_due:
            self._record(signalled, evaluate=True)
        while backend.steps < settings.steps or self.row_is_due:
            yield
            if backend.devices.anywhere(signalled()):
                self.run.interrupted = True
                return
            marks = [_next_multiple(backend.steps, every, settings.steps) for every in intervals]
            started = time.perf_counter()
            backend.advance(min(marks), signalled)
            seconds += time.perf_counter() - started
            self.run.steps_per_second = (backend.steps - first_step) / seconds
            self._count()

            log_due, eval_due, save_due = (backend.steps >= mark for mark in marks)
            row = self._record(signalled, evaluate=eval_due) if log_due or eval_due else None
            self._display.show(backend.steps, row)
            if save_due or (settings.checkpoint_every is None and time.monotonic() > self._save_at):
                self._save()
            if row is not None and backend.devices.anywhere(self._is_told_to_stop(row)):
                return

    def _is_told_to_stop(self, row: Row) -> bool:
        verdict = None if self._callback is None else with_users_x64(self._callback)(row, self.run)
        return isinstance(verdict, bool | np.bool_) and not verdict

    def _count(self) -> None:
        self.run.steps = self._backend.steps
        self.run.updates = counter.read(self._backend.read(lambda state: state.updates))

    @in_32_bits()
    def _policy(self) -> Policy:
        if self._snapshot is None or self._snapshot[0] != self._backend.steps:
            self._backend.check_finite()
            made = BatchedPolicy(self._actor, self._backend.weights(), self._config.metadata)
            self._snapshot = self._backend.steps, wrap_policy(made)
        return self._snapshot[1]

    def _record(self, signalled: Callable[[], bool], *, evaluate: bool) -> Row | None:
        """Return None if a signal comes first."""
        scores: Row | None = {}
        if evaluate:
            self.row_is_due, scores = True, None
            with suppress(StoppedError):
                scores = self._evaluate(signalled) | self._backend.validation_errors()
        if self._backend.devices.anywhere(scores is None) or scores is None:
            return None
        clock = Clock(self.run.steps, self.run.updates)
        schedules = self._actor.algo.schedules(self._actor.spec)
        row: Row = {"step": self.run.steps, "updates": self.run.updates}
        row |= self._backend.take_metrics() | scores
        row |= {name: float(value(clock)) for name, value in schedules.items()}
        self._log.write(row)
        self._outline.add(row)
        self.run.last_row, self.row_is_due = row, False
        return row

    def _evaluate(self, signalled: Callable[[], bool]) -> Row:
        if self._evaluator is None:
            return {}
        # Only an environment that has had random actions from this run is given more of them.
        from_scratch = isinstance(self._config.algo, Online) and self._config.init is None
        is_last = self.run.steps >= self._settings.steps
        latest, against_random = self._policy().batched, from_scratch and is_last
        row = assess(self._evaluator, latest, signalled, against_random=against_random)
        self._keep_if_best(latest, row)
        return row

    def _keep_if_best(self, candidate: BatchedPolicy, row: Row) -> None:
        score, limit = row["eval/return"], self._config.algo.cost_limit
        allowed = limit is None or row.get("eval/cost", 0) <= limit
        # Of two equal scores the later is kept, having had more training.
        if self._path is not None and allowed and score >= self._best:
            candidate.write(self._path / folder.BEST, score)
            self._best = score

    @shielded()
    def _save(self) -> None:
        """Without a folder it keeps the policy, in case training diverges later."""
        if self._saved_steps == self._backend.steps:
            return
        started, latest = time.monotonic(), self._policy()
        if self._path is not None:
            progress = self._log.settle(), self.row_is_due
            checkpoint.save(self._path / folder.CHECKPOINT, self._config, self._backend, *progress)
            latest.batched.write(self._path / folder.LATEST)
        self._saved_steps, now = self._backend.steps, time.monotonic()
        self._save_at = now + max(
            SECONDS_BETWEEN_SAVES, (now - started) / LARGEST_SHARE_OF_TIME_SAVING
        )
        if now > self._report_at:
            self._write_report()

    def _write_report(self) -> None:
        if self._path is not None:
            page = one_run.render(
                self.run.config, self._outline.rows(), self.run.steps, self.run.updates
            )
            write_text(self._path / folder.REPORT, page)
            self._report_at = time.monotonic() + SECONDS_BETWEEN_SAVES

    @shielded()
    def _conclude(self) -> None:
        self._count()
        self._save()
        self._write_report()

    def _salvage(self, error: BaseException, *, save: bool = True) -> None:
        """A crash need not cost what was learned."""
        if save and self._backend.is_intact:
            try:
                self._conclude()
            except CanterError as second:
                error.add_note(f"The run could not be saved: {second}")
        if self._snapshot is not None:
            self.run.steps, latest = self._snapshot
            self.run.detach(latest, self._log.lasting())
            error.run = FailedRun.of(self.run)  # type: ignore[attr-defined]


def _next_multiple(steps: int, every: int | None, end: int) -> int:
    """Everything is due at the end, also what is never due before it."""
    return min((steps // every + 1) * every, end) if every else end
