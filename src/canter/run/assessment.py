"""What an evaluation during training adds to a row, so that a run can tell how it is going."""

from collections.abc import Callable

import numpy as np

from canter.core.errors import CanterError
from canter.run.evaluation import Evaluation, Evaluator, Move
from canter.run.metrics import Row
from canter.run.policy import Policy

AT_A_LIMIT = 0.99  # of the unit box


class StoppedError(Exception):
    """The run was asked to stop, and need not wait for the evaluation's end."""


def assess(
    evaluator: Evaluator, policy: Policy, stopping: Callable[[], bool], *, against_random: bool
) -> Row:
    """Random play starts from the same seeds, so its returns can be compared in pairs."""
    watch = _Watch(policy, evaluator.episodes, stopping, with_values=_has_value(policy))
    result = evaluator.summed(map(watch.note, evaluator.moves(policy)))
    row = _scores("eval", result, watch) | {"eval/length": float(result.lengths.mean())}
    row["eval/return_std"] = float(result.returns.std())
    if watch.values:
        row["eval/value"] = float(np.concatenate(watch.values).mean())
    if watch.at_limits.size:
        row["eval/saturation"] = float(watch.at_limits.max(0).mean() / max(watch.actions, 1))
    if not against_random:
        return row
    watch = _Watch(policy, evaluator.episodes, stopping, with_values=False)
    try:
        random = evaluator.summed(map(watch.note, evaluator.moves(policy, at_random=True)))
    except CanterError:  # a finished run must not fail for a comparison that it can do without
        return row
    leads = result.returns - random.returns
    error = leads.std() / np.sqrt(max(len(leads) - 1, 1))
    return row | _scores("random", random, watch) | {"random/standard_error": float(error)}


def _scores(prefix: str, result: Evaluation, watch: "_Watch") -> Row:
    row = {"return": result.returns.mean(), "discounted_return": watch.discounted_return()}
    row |= {"cost": result.costs.mean()} if result.reports_cost else {}
    return {f"{prefix}/{name}": float(value) for name, value in row.items()}


def _has_value(policy: Policy) -> bool:
    """Evaluation has no global state to show a central critic."""
    algo, spec = policy._actor.algo, policy._actor.spec
    return algo.has_critic and getattr(spec, "state_space", None) is None


class _Watch:
    """Measures the moves as they pass."""

    def __init__(
        self, policy: Policy, episodes: int, stopping: Callable[[], bool], *, with_values: bool
    ):
        self._policy, self._stopping, self._with_values = policy, stopping, with_values
        self._discounted, self._weights = np.zeros(episodes), np.ones(episodes)
        self.values: list[np.ndarray] = []  # the critic's, at the first observations
        self.at_limits = np.zeros((2, policy._actor.spec.action_size))  # the lower, and the upper
        self.actions = 0

    def note(self, move: Move) -> Move:
        if self._stopping():
            raise StoppedError
        actor, playing, outcome = self._policy._actor, move.playing, move.outcome
        episodes = move.episodes[playing]
        if self._with_values and move.tick == 0:
            mind = actor.new_mind(len(playing))
            values = actor.value(self._policy._blocks, mind, move.obs, of_cost=False)
            self.values.append(values[playing])

        reward = outcome.reward.reshape(len(playing), -1).mean(1)
        ended = outcome.last & outcome.terminated.reshape(len(playing), -1).all(1)
        self._discounted[episodes] += self._weights[episodes] * reward[playing]
        self._weights[episodes] *= np.where(ended[playing], 0, actor.algo.gamma)

        if size := actor.spec.action_size:
            points = move.chosen[playing][np.asarray(move.obs.alive)[playing]][:, -size:]
            self.at_limits += [(points <= -AT_A_LIMIT).sum(0), (points >= AT_A_LIMIT).sum(0)]
            self.actions += len(points)
        return move

    def discounted_return(self) -> float:
        """A critic bootstraps at a time limit, so there an episode is taken to go on as it went."""
        covered = np.where(self._weights < 1, 1 - self._weights, 1)
        return float((self._discounted / covered).mean())
