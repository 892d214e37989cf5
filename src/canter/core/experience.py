"""The one record of experience.

Leading axes are time, environment and, for teams, agent. A field that does not apply is
`None` and costs nothing when compiled. The step of an absent agent is `terminated`.
"""

from typing import NamedTuple

from canter.core.arrays import AnyArray, Tree, arrays_in


class Bounds(NamedTuple):
    """This holds limits on a continuous action, in the environment's units, each of shape `(...,
    A)`.
    """

    lower: AnyArray
    upper: AnyArray


class Obs(NamedTuple):
    """This is what an agent is shown."""

    value: Tree  # the observation, in its space's own structure
    # Legal choices, the branches side by side. Where a team's actions differ, they are followed
    # by which of the continuous dimensions each agent has.
    mask: AnyArray | None = None
    bounds: Bounds | None = None  # only where an action was taken, so never on `next_obs`
    # False on padding: an absent agent, or an autoreset's filler. A team's `next_obs` also counts
    # the agents that were just truncated, since their values go on.
    alive: AnyArray | None = None
    world: Tree | None = None  # global state for central critics; has no agent axis
    spent: AnyArray | None = None  # the episode's cost so far, where Saute needs it
    earned: AnyArray | None = None  # its return so far, raw; only in acting, if `reads_reward`

    @property
    def rows(self) -> int:
        """Return the length of the first axis."""
        return len(arrays_in(self.value)[0][1])


class Step(NamedTuple):
    """This is one decision and what came of it."""

    obs: Obs
    action: Tree  # as the agent chose it: branch indices, or a point of the unit box
    reward: AnyArray
    cost: AnyArray
    next_obs: Obs  # the true successor, never the observation after a reset
    terminated: AnyArray  # nothing follows, so do not bootstrap
    truncated: AnyArray  # cut short, so bootstrap from `next_obs`
    last: AnyArray  # the env's episode is over, for every agent; has no agent axis
    extras: Tree = None  # what the agent asked to keep from acting


class Window(NamedTuple):
    """This holds consecutive steps drawn from replay or data, with the leading axes `(length,
    batch)`.
    """

    steps: Step
    valid: AnyArray  # False beyond the episode's end or the newest stored step
    weight: AnyArray  # importance weight of each window, shape `(batch,)`
    demonstrated: AnyArray | None = None  # which windows come from the data set, shape `(batch,)`


class Survey(NamedTuple):
    """This holds logged steps, with what it takes to hold a policy's value to a limit on
    episodes.
    """

    window: Window
    starts: Obs  # first observations of episodes, shape `(batch, ...)`
    value_per_cost: AnyArray  # a start's discounted, normalised cost, if the episode costs 1


class ReturnRange(NamedTuple):
    """These returns are undiscounted, in the environment's units, and of the data that is not held
    out.
    """

    lowest: AnyArray  # return that was still to come at any step
    highest: AnyArray
    best: AnyArray  # of a whole episode


class Hindsight(NamedTuple):
    """This holds logged steps, with where each lies in its episode."""

    window: Window
    time: AnyArray  # steps before it
    return_to_go: AnyArray  # the rewards from it to the episode's end, undiscounted and raw
    returns: ReturnRange


class Totals(NamedTuple):
    """This holds sums over some finished episodes, undiscounted and in the environment's units."""

    reward: AnyArray
    cost: AnyArray
    length: AnyArray
    episodes: AnyArray
    cost_scale: AnyArray  # what normalisation divides the cost of a step by
