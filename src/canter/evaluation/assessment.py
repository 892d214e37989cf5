"""What an evaluation during training adds to a row, so that a run can tell how it is going."""

from collections.abc import Callable

import numpy as np

from canter.core.errors import CanterError
from canter.evaluation.evaluating import Evaluation, EvaluationStep, Evaluator
from canter.policy.batched import BatchedPolicy
from canter.runs.metrics import Row

AT_A_LIMIT = 0.99  # of the unit box


class StoppedError(Exception):
    """The run was asked to stop, and need not wait for the evaluation's end."""


def assess(
    evaluator: Evaluator,
    policy: BatchedPolicy,
    stopping: Callable[[], bool],
    *,
    against_random: bool,
) -> Row:
    """Random play starts from the same seeds, so its returns can be compared in pairs."""
    diagnostics = _Diagnostics(policy, evaluator.episodes, stopping, with_values=_has_value(policy))
    result = evaluator.summarize(map(diagnostics.observe, evaluator.steps_of(policy)))
    row = _scores("eval", result, diagnostics) | {"eval/length": float(result.lengths.mean())}
    row["eval/return_std"] = float(result.returns.std())
    if diagnostics.values:
        row["eval/value"] = float(np.concatenate(diagnostics.values).mean())
    if diagnostics.at_limits.size:
        row["eval/saturation"] = float(
            diagnostics.at_limits.max(0).mean() / max(diagnostics.actions, 1)
        )
    if not against_random:
        return row
    diagnostics = _Diagnostics(policy, evaluator.episodes, stopping, with_values=False)
    try:
        random = evaluator.summarize(
            map(diagnostics.observe, evaluator.steps_of(policy, at_random=True))
        )
    except CanterError:  # a finished run must not fail for a comparison that it can do without
        return row
    leads = result.returns - random.returns
    error = leads.std() / np.sqrt(max(len(leads) - 1, 1))
    return row | _scores("random", random, diagnostics) | {"random/standard_error": float(error)}


def _scores(prefix: str, result: Evaluation, diagnostics: "_Diagnostics") -> Row:
    row = {"return": result.returns.mean(), "discounted_return": diagnostics.discounted_return()}
    row |= {"cost": result.costs.mean()} if result.reports_cost else {}
    return {f"{prefix}/{name}": float(value) for name, value in row.items()}


def _has_value(policy: BatchedPolicy) -> bool:
    """Evaluation has no global state to show a central critic."""
    algo, spec = policy.algo, policy.spec
    return algo.has_critic and getattr(spec, "state_space", None) is None


class _Diagnostics:
    """It measures the moves as they pass."""

    def __init__(
        self,
        policy: BatchedPolicy,
        episodes: int,
        stopping: Callable[[], bool],
        *,
        with_values: bool,
    ):
        self._policy, self._stopping, self._with_values = policy, stopping, with_values
        self._discounted, self._discounts = np.zeros(episodes), np.ones(episodes)
        self.values: list[np.ndarray] = []  # the critic's, at the first observations
        self.at_limits = np.zeros((2, policy.spec.action_size))  # the lower, and the upper
        self.actions = 0

    def observe(self, step: EvaluationStep) -> EvaluationStep:
        if self._stopping():
            raise StoppedError
        policy, playing, outcome = self._policy, step.playing, step.outcome
        episodes = step.episodes[playing]
        if self._with_values and step.tick == 0:
            values = policy.value(policy.initial_state(len(playing)), step.obs)
            self.values.append(values[playing])

        reward = outcome.reward.reshape(len(playing), -1).mean(1)
        ended = outcome.last & outcome.terminated.reshape(len(playing), -1).all(1)
        self._discounted[episodes] += self._discounts[episodes] * reward[playing]
        self._discounts[episodes] *= np.where(ended[playing], 0, policy.algo.gamma)

        if size := policy.spec.action_size:
            points = step.chosen[playing][np.asarray(step.obs.alive)[playing]][:, -size:]
            self.at_limits += [(points <= -AT_A_LIMIT).sum(0), (points >= AT_A_LIMIT).sum(0)]
            self.actions += len(points)
        return step

    def discounted_return(self) -> float:
        """A critic bootstraps at a time limit, so there an episode is taken to go on as it went."""
        covered = np.where(self._discounts < 1, 1 - self._discounts, 1)
        return float((self._discounted / covered).mean())
