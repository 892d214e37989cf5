"""Joint-ratio policy optimisation: Lin et al. 2023, "TiZero: Mastering Multi-Agent Football with
Curriculum Learning and Self-Play". PPO clips one ratio, that of the team's joint action.
"""

from typing import ClassVar

import jax.numpy as jnp

from canter.algos.common.team import about_team
from canter.algos.multi_agent.mappo import TeamPPOOptions
from canter.algos.policy_gradient.batch import RolloutBatch
from canter.algos.policy_gradient.model import Distribution
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.teams import SharedRewardTeam, Team
from canter.core.spec import ANY_ACTIONS
from canter.maths.averages import agent_sum
from canter.maths.losses import LARGEST_LOG_RATIO
from canter.maths.returns import PerStep


class JRPO(TeamPPOOptions, PPO):
    about: ClassVar = about_team("jrpo", "Lin et al. 2023", ANY_ACTIONS)

    @property
    def team(self) -> Team:
        return SharedRewardTeam(self)

    def log_ratio(self, policy: Distribution, batch: RolloutBatch) -> PerStep:
        joint = agent_sum(super().log_ratio(policy, batch), batch.obs.alive)
        return jnp.minimum(joint, LARGEST_LOG_RATIO)
