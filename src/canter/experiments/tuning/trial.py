"""One trial of a search: the same options with each seed in turn, until it is seen to be poor."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from canter.experiments.job import Job
from canter.runs.metrics import Row
from canter.runs.result import Run

MARKS = 10  # in each run, at which trials are compared
TRIALS_BEFORE_PRUNING, MARKS_BEFORE_PRUNING = 4, 4


class Verdict(NamedTuple):
    status: Literal["finished", "pruned", "over_limit", "failed", "interrupted"]
    returns: list[float]  # of each seed's last policy
    costs: list[float]
    curve: dict[int, float]  # by mark: the mean over the seeds so far
    error: str | None = None


@dataclass(frozen=True)
class Attempt:
    job: Job
    seeds: list[int]
    cost_limit: float | None
    finished: list[Any] | None  # Optuna's trials to compare with, or None for no pruning

    def __call__(self) -> Verdict:
        verdict, judge = Verdict("finished", [], [], {}), self._judge()
        theirs, poor = self.job.keywords.get("callback"), False

        def watch(row: Row, run: Run) -> Any:
            nonlocal poor
            within = min(round(MARKS * row["step"] / run.config["steps"]), MARKS)
            mark = MARKS * len(verdict.returns) + within
            if "eval/return" in row and within and mark not in verdict.curve:
                verdict.curve[mark] = float(np.mean([*verdict.returns, row["eval/return"]]))
                if judge is not None and mark < MARKS * len(self.seeds):
                    judge.report(verdict.curve[mark], mark)
                    poor = judge.should_prune()
            return False if poor else None if theirs is None else theirs(row, run)

        for seed in self.seeds:
            keywords = self.job.keywords | {"seed": seed, "callback": watch}
            result = replace(self.job, keywords=keywords)()
            if result.status != "finished" or result.return_mean is None:
                status: Any = result.status
                return verdict._replace(status=status, error=result.error)
            if poor:
                return verdict._replace(status="pruned")
            verdict.returns.append(result.return_mean)
            verdict.costs.extend([] if result.cost_mean is None else [result.cost_mean])
        if self.cost_limit is not None and np.mean(verdict.costs) > self.cost_limit:
            return verdict._replace(status="over_limit")
        return verdict

    def _judge(self) -> Any:
        """Return a trial in a copy of the study, so that no file or server is shared with this
        process.
        """
        if self.finished is None:
            return None
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        pruner = optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING, MARKS_BEFORE_PRUNING)
        copy = optuna.create_study(direction="maximize", pruner=pruner)
        copy.add_trials(self.finished)
        return copy.ask()
