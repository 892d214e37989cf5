"""MAPPO: Yu et al. 2022, "The Surprising Effectiveness of PPO in Cooperative Multi-Agent Games".

Actors see their own observations, and one critic sees the global state. It has an output for each
agent, whose rewards and lifetimes may differ. So an agent's return ends at its death, where the
authors' code carries it on to the team's end.
"""

from typing import Any, ClassVar, Literal

from canter.algos.common.team import SHARING, TeamOptions, about_team
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.teams import Team
from canter.core.options import Size
from canter.core.schedule import ScheduledAmount, constant
from canter.core.spec import ANY_ACTIONS
from canter.nets.network import Activation


class TeamPPOOptions(TeamOptions):
    model_options: ClassVar[tuple[str, ...]] = (*PPO.model_options, *SHARING)
    # A central critic sees more through the environment's state().
    critic_only: ClassVar[Any] = ()

    n_steps: Size = 128
    batch_size: Size | None = 256
    n_envs: Size = 8
    activation_fn: Activation = "relu"
    ent_coef: ScheduledAmount = constant(0.01)
    n_epochs: Size = 5
    separate_grad_norms: bool = True
    value_norm: Literal["running", "popart"] | None = "popart"
    policy_active_masks: bool = True
    """Leave absent agents out of the actor's loss."""
    value_active_masks: bool = True
    """Leave absent agents out of the critic's loss."""


class MAPPO(TeamPPOOptions, PPO):
    about: ClassVar = about_team("mappo", "Yu et al. 2022", ANY_ACTIONS)

    @property
    def team(self) -> Team:
        return Team(self)
