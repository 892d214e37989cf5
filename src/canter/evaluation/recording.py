"""`record`: playing a policy, and keeping the episodes."""

from collections import defaultdict
from typing import Any

import numpy as np

from canter.core.arrays import Tree, map_arrays
from canter.core.parts import from_sorted, mask_width, sorting_order
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.datasets.dataset import Dataset, Reading
from canter.datasets.ingest.raw_data import RawData
from canter.engine import team_data
from canter.evaluation.evaluating import EvaluationStep, evaluator_for
from canter.jaxutil.keys import Stream, derived_seed
from canter.jaxutil.setup import entry_point
from canter.policy.policy import Policy, Seed


@entry_point
def record(
    policy: Policy,
    env: Any,
    *,
    episodes: int,
    seed: int = 0,
    explore: bool = False,
    env_kwargs: dict[str, Any] | None = None,
    max_episode_steps: int | None = None,
) -> Dataset:
    """Play as `evaluate` does, and keep every step, with the actions as they were executed.

    Each `seed` gives its own starts, apart from those of other seeds and of `evaluate`. With
    `explore`, the policy acts as it did when its training stopped. Its memory is not kept,
    as it would mean nothing to another learner. A team's observations and actions are dicts by
    agent.
    """
    parts: dict[str, list[Tree]] = defaultdict(list)
    reports_cost = False
    with evaluator_for(policy, env, env_kwargs, episodes, seed, max_episode_steps) as evaluator:
        evaluator = evaluator.seeded(derived_seed(Seed(seed=seed).seed, Stream.RECORDING))
        for step in evaluator.steps_of(policy.batched, explore=bool(explore)):
            reports_cost |= step.outcome.cost is not None
            for role, values in _columns(evaluator.spec, step).items():
                parts[role].append(map_arrays(lambda x, rows=step.playing: x[rows], values))
    order = np.argsort(np.concatenate(parts["episode"]), kind="stable")
    arrays = {
        role: map_arrays(lambda *rows: np.concatenate(rows)[order], *parts.pop(role))
        for role in list(parts)
        if parts[role][0] is not None and (reports_cost or role != "costs")
    }
    spec = evaluator.spec
    observed, acted = spec.observation_space, spec.action_space
    if isinstance(spec, TeamSpec):
        observed, acted = team_data.joint_spaces(spec)
    for role in arrays.keys() & {"masks", "next_masks"}:  # as a user would give them
        arrays[role] = from_sorted(arrays[role], sorting_order(acted, mask_width))
    return Dataset.from_raw(RawData("recorded", arrays, observed, acted, "env"), Reading())


def _columns(spec: Spec, step: EvaluationStep) -> dict[str, Tree]:
    obs, actions, outcome = step.obs, step.actions, step.outcome
    if isinstance(spec, TeamSpec):
        obs, actions, outcome = team_data.as_one_agent(spec, obs, actions, outcome)
    return {
        "episode": step.episodes,
        "observations": obs.value,
        "masks": obs.mask,
        "actions": actions,
        "rewards": outcome.reward,
        "costs": np.zeros_like(outcome.reward) if outcome.cost is None else outcome.cost,
        "next_observations": outcome.next_obs.value,
        "next_masks": outcome.next_obs.mask,
        "terminated": outcome.terminated,
        "truncated": outcome.truncated,
    }
