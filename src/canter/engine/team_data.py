"""A team's episodes as a data set, in which it is one agent with Dict observations and actions.

Both have a key for each agent. `PRESENT`, if the observations have it, says who took part.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree, expand_like, map_arrays
from canter.core.errors import DataError
from canter.core.experience import Obs
from canter.core.team import TeamSpec
from canter.datasets.dataset import Dataset
from canter.datasets.transitions import Transitions
from canter.envs.actions import ActionMap
from canter.envs.vec_env import Outcome
from canter.policy.function import with_global_state

PRESENT = "agents_present"


def joint_spaces(spec: TeamSpec, *, presence: bool = True) -> tuple[spaces.Dict, spaces.Dict]:
    observed: dict[str, Any] = {str(a): m.observation_space for a, m in spec.members.items()}
    observed |= {PRESENT: spaces.MultiBinary(len(spec.members))} if presence else {}
    acted = {str(agent): member.action_space for agent, member in spec.members.items()}
    return spaces.Dict(observed), spaces.Dict(acted)


def _by_name(spec: TeamSpec) -> list[int]:
    """Return the agents' places, in the order in which a Dict's masks lie side by side."""
    names = list(map(str, spec.members))
    return sorted(range(len(names)), key=names.__getitem__)


def _joint(spec: TeamSpec, obs: Obs) -> Obs:
    value = {str(a): spec.own_observations(obs.value, i) for i, a in enumerate(spec.members)}
    mask = obs.mask
    if mask is not None:
        mask = np.concatenate([mask[:, i, spec.mask_columns[i]] for i in _by_name(spec)], axis=1)
    return Obs(value | {PRESENT: obs.alive}, mask)


def as_one_agent(spec: TeamSpec, obs: Obs, actions: Tree, outcome: Outcome) -> tuple:
    """Return a team's observation, actions and outcome as those of one agent.

    Rewards and costs are means over the agents.
    """
    last, cut = outcome.last, outcome.truncated.any(-1)
    # Within an episode, a step's successor is just what the next step starts from.
    following = map_arrays(
        lambda final, going: np.where(expand_like(last, final), final, going),
        outcome.next_obs,
        outcome.obs,
    )
    after, cost = _joint(spec, Obs(*following)), outcome.cost
    cost = None if cost is None else cost.mean(-1)
    joint = Outcome(outcome.reward.mean(-1), cost, after, last & ~cut, last & cut, after)
    return _joint(spec, obs), dict(zip(map(str, spec.members), actions, strict=True)), joint


def fitted_to_team(dataset: Dataset, spec: TeamSpec) -> Dataset:
    observed = dataset.observation_space
    if not isinstance(observed, spaces.Dict):
        raise DataError(
            f"A team's data set has dicts by agent as its observations and actions, for "
            f"{list(spec.members)}, but this one has {observed}."
        )
    return dataset.fitted_to(*joint_spaces(spec, presence=PRESENT in observed.spaces))


def along_agents(spec: TeamSpec, data: Transitions) -> tuple[Obs, np.ndarray]:
    """Return the observations and actions of a fitted data set, in the form that agents learn
    from.
    """
    names, members = list(map(str, spec.members)), list(spec.members.values())
    rows = Obs(data.observations).rows
    alive = data.observations.get(PRESENT, np.ones((rows, len(names)))).astype(bool)
    value = spec.shared_observations([data.observations[name] for name in names], alive)
    mask = None
    if data.masks is not None:
        order = _by_name(spec)
        ends = np.cumsum([sum(members[index].branches) for index in order])
        own = dict(zip(order, np.split(data.masks, ends[:-1], axis=1), strict=True))
        mask = spec.shared_masks([own[index] for index in range(len(names))], alive)
    pairs = zip(names, members, strict=True)
    actions = [ActionMap(m.action_space).from_env(data.actions[name]) for name, m in pairs]
    obs = with_global_state(spec, spec.restricted(Obs(value, mask, alive=alive)), (rows,))
    return obs, spec.shared_actions(actions)
