"""A run's data set, in the form that training draws from."""

import warnings
from typing import Any, NamedTuple

import jax
import numpy as np

from canter.core.algorithm import Algorithm, Logged, Online, uses_saute
from canter.core.arrays import map_arrays
from canter.core.errors import DataError
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.datasets.dataset import Dataset
from canter.datasets.statistics import discounted_sums, hindsight, moments, value_per_cost
from canter.datasets.store import DatasetStore
from canter.datasets.transitions import Transitions, chunks
from canter.engine import team_data
from canter.envs.actions import ActionMap
from canter.envs.bounds.rule import BoundsRule
from canter.jaxutil.named_arrays import arrays_by_name
from canter.policy.normalizer import Normalizer, is_part
from canter.system.display import readable

ROUNDING = 1e-5  # in the unit box


class TrainingData(NamedTuple):
    dataset: Dataset
    digest: str  # of the data as it was given
    store: DatasetStore

    @property
    def summary(self) -> str:
        return (
            f"The data has {self.dataset.n_transitions:,} transitions in "
            f"{self.dataset.n_episodes:,} episodes, with a mean return of "
            f"{readable(self.dataset.returns.mean())}."
        )

    def check_bounds(self, rule: BoundsRule, spec: Spec) -> list[str]:
        """Warn of the logged actions that break the bounds, or give a note that none do."""
        data, broken = self.dataset.transitions, 0
        lower, upper = ActionMap(spec.action_space).limits
        for rows in chunks(len(data.at)):
            seen = map_arrays(lambda x, rows=rows: x[data.at[rows]], data.observations)
            point = self.store.action[rows, len(spec.branches) :]
            action = lower + (point + 1) * (upper - lower) / 2
            bounds, slack = rule.on_host(Obs(seen)), ROUNDING * (upper - lower)
            outside = (action < bounds.lower - slack) | (action > bounds.upper + slack)
            broken += int(outside.any(1).sum())
        told = f"{broken:,} of the {len(data.at):,} logged actions break the bounds."
        if broken:
            warnings.warn(f"{told} The policy learns from them, and is clipped.", stacklevel=5)
        return [] if broken else [told]

    def statistics(self, algo: Algorithm, spec: Spec, like: Normalizer) -> dict[str, Any]:
        """Measure the normaliser's first arrays, and return them by name."""
        data, rows = self.dataset.transitions, self.store.training
        rewards = data.rewards
        if isinstance(algo, Online) and algo.clip_reward is not None:
            rewards = rewards.clip(-algo.clip_reward, algo.clip_reward)

        def of_sums(wanted: Any, values: Any) -> Any:
            return wanted and moments(discounted_sums(data, values, algo.gamma), rows)

        if isinstance(spec, TeamSpec):
            seen = jax.tree.map(lambda x: x[data.at], self.store.observations)
            obs = Normalizer.empty(algo, spec.without_state()).add_observations(seen).obs
        else:
            obs = jax.tree.map(
                lambda wanted, x: wanted and moments(x, data.at[rows]),
                like.obs,
                self.store.observations.value,
                is_leaf=is_part,
            )
        found = Normalizer(obs, of_sums(like.returns, rewards), of_sums(like.costs, data.costs))
        return arrays_by_name({"normalizer": found})


def demonstrations(dataset: Dataset, algo: Algorithm, spec: Spec) -> TrainingData:
    """Prepare data for a run that also collects, in the environment that `spec` describes."""
    if isinstance(spec, TeamSpec):
        fitted = team_data.fitted_to_team(dataset, spec)
    else:
        fitted = dataset.fitted_to(spec.observation_space, spec.action_space)
    data = fitted.transitions
    if spec.masked and data.masks is None:
        raise DataError("The environment has action masks, but the demonstrations have none.")
    if uses_saute(algo) and data.costs is None:
        raise DataError("saute needs the cost of each step, but the demonstrations have none.")
    data = data if spec.masked else data._replace(masks=None)
    store = store_of(data, algo, spec, np.ones(len(data.at), bool))
    return TrainingData(fitted, dataset.digest(), store)


def store_of(data: Transitions, algo: Algorithm, spec: Spec, training: np.ndarray) -> DatasetStore:
    def rows(chosen: np.ndarray) -> np.ndarray:
        return np.flatnonzero(chosen).astype(np.int32)

    within_limit = None
    requests = [phase.data for phase in algo.phases() if isinstance(phase.data, Logged)]
    if any(request.within_limit for request in requests):
        cheap = data.episode_costs <= algo.cost_limit
        within_limit = rows(training & np.repeat(cheap, data.sizes))
        if not len(within_limit):
            cheapest = data.episode_costs[training[data.firsts]].min()
            raise DataError(
                f"{algo.about.name} learns from episodes within cost_limit={algo.cost_limit:g}, "
                f"but the cheapest costs {readable(cheapest)}."
            )
    observations, actions = _in_the_agents_form(data, spec)
    return DatasetStore(
        spec.centred(observations),
        data.at,
        data.next_at,
        actions,
        data.rewards,
        data.costs,
        data.terminated,
        data.truncated,
        rows(training),
        within_limit,
        data.firsts[training[data.firsts]].astype(np.int32),
        np.float32(value_per_cost(data, algo.gamma)),
        _spent(data) if uses_saute(algo) else None,
        **(hindsight(data, training) if any(request.hindsight for request in requests) else {}),
    )


def _in_the_agents_form(data: Transitions, spec: Spec) -> tuple[Obs, np.ndarray]:
    if isinstance(spec, TeamSpec):
        return team_data.along_agents(spec, data)
    actions = ActionMap(spec.action_space)
    parts = (map_arrays(lambda x, at=at: x[at], data.actions) for at in chunks(len(data.at)))
    return Obs(data.observations, data.masks), np.concatenate([*map(actions.from_env, parts)])


def _spent(data: Transitions) -> np.ndarray:
    assert data.costs is not None
    before = np.cumsum(data.costs, dtype=float) - data.costs
    return (before - np.repeat(before[data.firsts], data.sizes)).astype(np.float32)
