"""Scoring a policy by playing whole episodes."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from canter.core.errors import EnvError, OptionError
from canter.core.options import Natural, Options, Whole
from canter.envs.frames import ObservationCheck
from canter.envs.pool import global_generators
from canter.envs.source import Source
from canter.run.acting import Mind
from canter.run.host import check_outcome
from canter.run.policy import Policy

DEFAULT_EPISODE_STEPS = 10_000


@dataclass(frozen=True)
class Evaluation:
    """One undiscounted entry for each episode. Costs are zero where none are reported."""

    returns: np.ndarray
    costs: np.ndarray
    lengths: np.ndarray
    reports_cost: bool

    def __str__(self) -> str:
        cost = f", cost {self.costs.mean():.4g}" if self.reports_cost else ""
        return (
            f"return {self.returns.mean():.4g} ± {self.returns.std():.3g}{cost}, "
            f"length {self.lengths.mean():.4g}, over {len(self.returns)} episodes"
        )


class _Request(Options):
    episodes: Natural
    seed: Whole
    max_episode_steps: Natural | None


def evaluate(
    policy: Policy,
    env: Any,
    *,
    episodes: int = 10,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    max_episode_steps: int | None = None,
) -> Evaluation:
    """Play `episodes` episodes with the policy's best actions. Episode i starts from `seed + i`.

    An id always means the real Gymnasium environment, never its compiled twin. An environment with
    no time limit of its own is cut at `max_episode_steps`, by default 10,000.
    """
    if not isinstance(policy, Policy):
        raise OptionError(
            f"evaluate needs a policy, such as run.policy or canter.load(path), not {policy!r}."
        )
    request = _Request(episodes=episodes, seed=seed, max_episode_steps=max_episode_steps)
    with Source(env, env_kwargs) as source:
        policy._actor.spec.check_fits(source.spec, "the environment")
        return Evaluator(source, request.episodes, request.seed, request.max_episode_steps)(policy)


class Evaluator:
    """Plays in rounds of one episode for each copy, so that short episodes are not favoured."""

    def __init__(self, source: Source, episodes: int, seed: int, max_episode_steps: int | None):
        self._pool = source.evaluation_pool(episodes)
        self._episodes, self._seed = episodes, seed
        self._check_obs = ObservationCheck(source.spec.observation_space)
        self._announce_cut = max_episode_steps is None and not source.has_time_limit
        self._limit = DEFAULT_EPISODE_STEPS if self._announce_cut else max_episode_steps
        self._reports_cost = False

    def __call__(self, policy: Policy) -> Evaluation:
        with global_generators(self._seed):
            starts = range(0, self._episodes, self._pool.size)
            rounds = [self._round(policy, first) for first in starts]
        returns, costs, lengths = np.concatenate(rounds, axis=1)[:, : self._episodes]
        return Evaluation(returns, costs, lengths.astype(int), self._reports_cost)

    def _round(self, policy: Policy, first: int) -> np.ndarray:
        actor, size = policy._actor, self._pool.size
        obs, mind = self._pool.reset(self._seed + first), actor.new_mind(size)
        self._check_obs(obs.value)
        if actor.spec.masked and obs.mask is None:
            raise EnvError(
                "The policy was trained with action masks, but the environment has none."
            )
        playing, totals = first + np.arange(size) < self._episodes, np.zeros((3, size))
        tick, everyone = np.uint32(0), np.ones(size, bool)
        while playing.any():
            if totals[2].max() == self._limit:
                self._note_cut()
                break
            if obs.alive is None:  # one form of observation, and so one compilation
                obs = obs._replace(alive=everyone)
            actions, _, decision = actor.act(
                policy._blocks, mind, obs, policy._key, tick, explore=False
            )
            outcome = self._pool.step(actions, playing)
            check_outcome(outcome, self._check_obs)
            totals[0] += np.where(playing, outcome.reward, 0)
            if outcome.cost is not None:
                totals[1] += np.where(playing, outcome.cost, 0)
                self._reports_cost = True
            totals[2] += playing
            playing = playing & ~(outcome.terminated | outcome.truncated)
            obs, mind = outcome.obs, Mind(decision.memory, fresh=~everyone)
        return totals

    def _note_cut(self) -> None:
        if self._announce_cut:
            self._announce_cut = False
            warnings.warn(
                f"An evaluation episode was cut at {self._limit:,} steps, as the environment "
                "declares no time limit. Set max_episode_steps to choose another.",
                stacklevel=2,
            )
