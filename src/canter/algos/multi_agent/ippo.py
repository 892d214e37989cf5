"""Independent PPO: de Witt et al. 2020, "Is Independent Learning All You Need in the StarCraft
Multi-Agent Challenge?". Each agent's critic, like its actor, sees only its own observation.
"""

from typing import ClassVar

from jaxtyping import PRNGKeyArray

from canter.algos.common.team import about_team, agent_networks
from canter.algos.multi_agent.mappo import TeamPPOOptions
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.teams import Team
from canter.core.spec import ANY_ACTIONS, Spec
from canter.nets.multi_agent.team import AgentNetworks


class IndependentTeam(Team):
    def critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> AgentNetworks:
        return agent_networks(self.options, spec, outputs, key, **self.critic_layout)


class IPPO(TeamPPOOptions, PPO):
    about: ClassVar = about_team("ippo", "de Witt et al. 2020", ANY_ACTIONS)
    reads_state: ClassVar = False

    @property
    def team(self) -> Team:
        return IndependentTeam(self)
