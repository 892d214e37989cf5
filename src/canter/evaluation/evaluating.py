"""Scoring a policy by playing whole episodes."""

import copy
import itertools
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from canter.core.algorithm import Decision
from canter.core.arrays import Tree
from canter.core.errors import EnvError, OptionError
from canter.core.experience import Obs
from canter.core.options import Natural, Options, Whole
from canter.core.team import Agent, TeamSpec
from canter.envs.factory import EnvFactory
from canter.envs.observations import check_outcome, observation_checker
from canter.envs.probe import random_action
from canter.envs.vec_env import Outcome, global_generators
from canter.evaluation.video import MARK, recording_video, with_rendering
from canter.jaxutil.keys import Stream, key_data
from canter.jaxutil.setup import entry_point
from canter.policy.batched import BatchedPolicy
from canter.policy.policy import Policy
from canter.runs.result import Run
from canter.system.display import readable
from canter.system.files import check_replaceable
from canter.system.paths import PathLike, as_path

DEFAULT_EPISODE_STEPS = 10_000


@dataclass(frozen=True)
class Evaluation:
    """This holds one undiscounted entry for each episode. Costs are zero where none are reported.

    For a team, returns and costs are means over its agents, and `agent_returns` has each one's own.
    """

    returns: np.ndarray
    costs: np.ndarray
    lengths: np.ndarray
    reports_cost: bool
    agent_returns: dict[Agent, np.ndarray] | None = None

    def __str__(self) -> str:
        cost = f", cost {readable(self.costs.mean())}" if self.reports_cost else ""
        return (
            f"return {readable(self.returns.mean())} ± {readable(self.returns.std(), 3)}{cost}, "
            f"length {readable(self.lengths.mean())}, over {len(self.returns)} episodes"
        )


class _Request(Options):
    episodes: Natural
    seed: Whole
    max_episode_steps: Natural | None


@entry_point
def evaluate(
    policy: Policy,
    env: Any,
    *,
    episodes: int = 10,
    seed: int = 0,
    env_kwargs: dict[str, Any] | None = None,
    max_episode_steps: int | None = None,
    video: PathLike | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Play `episodes` episodes with the policy's best actions. Episode i starts from `seed + i`.

    An id always means the real environment, never its JAX port. The policy's own environment
    gets the `env_kwargs` and `max_episode_steps` of its training, under those given here. One with
    no time limit is cut at `max_episode_steps`, by default 10,000. `video` names a .gif or .mp4
    file, which replaces an earlier video, and any other file only with `overwrite`.
    """
    path = None if video is None else as_path(video)
    if path is not None:
        check_replaceable(path, "video", overwrite, MARK.encode())
    with evaluator_for(
        policy, env, env_kwargs, episodes, seed, max_episode_steps, path
    ) as evaluator:
        return evaluator(policy.batched)


def final_score(run: Run, env: Any, eval_env: Any) -> tuple[float | None, float | None]:
    """Return the return and cost of a run's last policy on the real environment, if it has one."""
    last, config = run.last_row, run.config
    if "eval/return" in last and last["step"] == run.steps:
        return last["eval/return"], last.get("eval/cost")
    if env is None and eval_env is None:
        return None, None
    result = evaluate(
        run.policy,
        env if eval_env is None else eval_env,
        episodes=config["eval_episodes"],
        max_episode_steps=config["max_episode_steps"],
    )
    return float(result.returns.mean()), float(result.costs.mean()) if result.reports_cost else None


@contextmanager
def evaluator_for(
    policy: Any,
    env: Any,
    env_kwargs: Any,
    episodes: Any,
    seed: Any,
    max_episode_steps: Any,
    video: Path | None = None,
) -> Iterator["Evaluator"]:
    """Check all that a user gave."""
    if not isinstance(policy, Policy):
        raise OptionError(
            f"This needs a policy, such as run.policy or canter.load(path), not {policy!r}."
        )
    policy = policy.batched
    max_episode_steps = policy.metadata.episode_steps_for(env, max_episode_steps)
    env_kwargs = policy.metadata.keywords_for(env, env_kwargs)
    request = _Request(episodes=episodes, seed=seed, max_episode_steps=max_episode_steps)
    env_kwargs = env_kwargs if video is None else with_rendering(env, env_kwargs)
    with EnvFactory(env, env_kwargs, policy.metadata.preprocess_of(env)) as factory:
        policy.spec.check_fits(factory.spec, "the environment")
        factory.spec = factory.spec.ordered_as(policy.spec)
        yield Evaluator(factory, request.episodes, request.seed, request.max_episode_steps, video)


class EvaluationStep(NamedTuple):
    """This is one step of the envs that are still playing."""

    tick: int  # steps before it in these episodes
    episodes: np.ndarray  # the number of each env's episode
    playing: np.ndarray
    obs: Obs
    chosen: np.ndarray  # as the agent gave them: indices, or points of the unit box
    actions: Tree  # in the environment's units
    outcome: Outcome


def _nothing() -> None:
    pass


class Evaluator:
    """It plays in rounds of one episode for each env, so that short episodes are not favoured."""

    def __init__(
        self,
        factory: EnvFactory,
        episodes: int,
        seed: int,
        max_episode_steps: int | None,
        video: Path | None = None,
    ):
        """A video is complete once the source is closed."""
        self.vec_env, self.spec = factory.evaluation_vec_env(1 if video else episodes), factory.spec
        self._take_frame = (
            factory.enter_context(recording_video(video, factory, self.vec_env))
            if video
            else _nothing
        )
        self.episodes, self._seed = episodes, seed
        self._check_obs = observation_checker(factory.spec)
        self._announce_cut, self._declared = max_episode_steps is None, factory.time_limit
        # A limit that is only declared may go unenforced, or count something else than steps.
        self._limit = max_episode_steps or max(DEFAULT_EPISODE_STEPS, 2 * (self._declared or 0))

    def seeded(self, seed: int) -> "Evaluator":
        """Return another evaluator, which takes turns with this one on the same environments."""
        other = copy.copy(self)
        other._seed = seed
        return other

    def __call__(self, policy: BatchedPolicy) -> Evaluation:
        return self.summarize(self.steps_of(policy))

    def summarize(self, steps_of: Iterable[EvaluationStep]) -> Evaluation:
        returns, costs = np.zeros((2, self.episodes, *self.spec.agent_axis))
        lengths, reports_cost = np.zeros(self.episodes, int), False
        for _, episodes, playing, *_, outcome in steps_of:
            returns[episodes[playing]] += outcome.reward[playing]
            lengths[episodes[playing]] += 1
            if outcome.cost is not None:
                costs[episodes[playing]] += outcome.cost[playing]
                reports_cost = True
        if not isinstance(self.spec, TeamSpec):
            return Evaluation(returns, costs, lengths, reports_cost)
        by_agent = dict(zip(self.spec.members, returns.T, strict=True))
        return Evaluation(returns.mean(1), costs.mean(1), lengths, reports_cost, by_agent)

    def steps_of(
        self, policy: BatchedPolicy, *, explore: bool = False, at_random: bool = False
    ) -> Iterator[EvaluationStep]:
        """With `at_random`, the policy only lends its bounds to legal random actions."""
        generator = np.random.default_rng(self._seed) if at_random else None
        with global_generators(self._seed):
            for first in range(0, self.episodes, self.vec_env.size):
                yield from self._round(policy, first, explore, generator)

    def _round(
        self,
        policy: BatchedPolicy,
        first: int,
        explore: bool,
        generator: np.random.Generator | None,
    ) -> Iterator[EvaluationStep]:
        actor, size = policy.actor, self.vec_env.size
        obs, state = self.vec_env.reset(self._seed + first), policy.initial_state(size)
        self._check_obs(obs)
        if actor.spec.masked and obs.mask is None:
            raise EnvError(
                "The policy was trained with action masks, but the environment has none."
            )
        episodes, everyone = first + np.arange(size), np.ones(size, bool)
        playing, key = episodes < self.episodes, key_data(self._seed + first, Stream.POLICY)
        for tick in itertools.count():
            self._take_frame()
            if not playing.any():
                return
            if tick == self._limit:
                return self._note_cut()
            if obs.alive is None:  # one form of observation, and so one compilation
                obs = obs._replace(alive=everyone)
            if generator is None:
                actions, decision = policy.act(state, obs, key, np.uint32(tick), explore=explore)
            else:
                decision = Decision(random_action(actor.spec, obs, generator), state.memory)
                actions = actor.to_env(decision.action, actor.constrain(obs))
            outcome = self.vec_env.step(actions, playing)
            check_outcome(outcome, self._check_obs)
            yield EvaluationStep(tick, episodes, playing, obs, decision.action, actions, outcome)
            playing = playing & ~outcome.last
            obs, state = outcome.obs, state.accumulate(outcome.reward, outcome.cost)
            state = state.advance(decision.memory, ~everyone)

    def _note_cut(self) -> None:
        if self._announce_cut:
            self._announce_cut = False
            why = "declares no time limit"
            if self._declared:
                why = f"does not enforce its limit of {self._declared:,}"
            warnings.warn(
                f"An episode was cut at {self._limit:,} steps, as the environment {why}. Set "
                "max_episode_steps to choose another.",
                stacklevel=2,
            )
