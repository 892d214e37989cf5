"""Optuna's study, as a search uses it. Only the process that holds the folder's lock opens it."""

from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from canter.experiments.tuning.search import Space
from canter.experiments.tuning.trial import Verdict
from canter.system.files import reading, writing

JOURNAL = "study.log"
RANDOM_TRIALS = 6  # before the sampler trusts its model


@dataclass(frozen=True)
class Trial:
    """`options` are those that the search chose; the first trial has none."""

    number: int
    options: dict[str, Any]
    status: str  # "finished", "pruned", "over_limit" or "failed"
    return_mean: float | None
    returns: list[float]
    cost_mean: float | None
    error: str | None


class Study:
    def __init__(self, optuna: Any, folder: Path | None, space: Space):
        self._states, self._space = optuna.trial.TrialState, space
        self._journal = Path() if folder is None else folder / JOURNAL
        with reading(self._journal, "study"):
            storage = None if folder is None else _journal(optuna, self._journal)
            self._study = optuna.create_study(
                storage=storage, study_name="canter", direction="maximize", load_if_exists=True
            )
        # A new seed after each pause, or the random trials would be drawn again.
        self._study.sampler = optuna.samplers.TPESampler(
            seed=len(self._study.trials),
            n_startup_trials=RANDOM_TRIALS,
            multivariate=False,
            constant_liar=True,
        )
        self._again = self._study.get_trials(states=[self._states.RUNNING])
        self._resumed = lambda frozen: optuna.Trial(self._study, frozen._trial_id)

    def ask(self) -> tuple[Any, dict[str, Any]]:
        """Trials that were cut short come first. Number 0 keeps the options as they were given."""
        with writing(self._journal):
            trial = self._resumed(self._again.pop(0)) if self._again else self._study.ask()
            varied = self._space if trial.number else {}
            return trial, {name: values.drawn(trial, name) for name, values in varied.items()}

    def tell(self, trial: Any, verdict: Verdict) -> Trial:
        with writing(self._journal):
            for mark, value in verdict.curve.items():
                trial.report(value, mark)
            trial.set_user_attr("verdict", verdict._replace(curve={})._asdict())
            if verdict.status == "finished":
                told = self._study.tell(trial, float(np.mean(verdict.returns)))
            else:
                failed = verdict.status == "failed"
                state = self._states.FAIL if failed else self._states.PRUNED
                told = self._study.tell(trial, state=state)
        return self._as_ours(told)

    def finished(self) -> list[Any]:
        return self._study.get_trials(states=[self._states.COMPLETE])

    def ended(self) -> list[Trial]:
        return [self._as_ours(t) for t in self._study.get_trials(False) if t.state.is_finished()]

    def best(self) -> Trial | None:
        """Return the best trial: of equal returns, the one that came sooner in its runs."""

        def merit(trial: Any) -> tuple[float, float]:
            return trial.value, float(np.mean([*trial.intermediate_values.values(), trial.value]))

        found = max(self.finished(), key=merit, default=None)
        return found and self._as_ours(found)

    def _as_ours(self, trial: Any) -> Trial:
        verdict = trial.user_attrs["verdict"]
        returns, costs = verdict["returns"], verdict["costs"]
        whole = verdict["status"] in ("finished", "over_limit")
        return Trial(
            trial.number,
            {name: self._space[name].value(stored) for name, stored in trial.params.items()},
            verdict["status"],
            float(np.mean(returns)) if whole else None,
            returns,
            float(np.mean(costs)) if whole and costs else None,
            verdict["error"],
        )


def _journal(optuna: Any, path: Path) -> Any:
    """Optuna's own lock is a file, which would outlive a kill. So might half of the last line."""
    with writing(path), path.open("a+b") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
    backend = optuna.storages.journal.JournalFileBackend(str(path), lock_obj=Lock())
    return optuna.storages.JournalStorage(backend)
