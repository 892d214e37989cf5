"""MAPPO: Yu et al. 2022, "The Surprising Effectiveness of PPO in Cooperative Multi-Agent Games".

Actors see their own observations, and one critic sees the global state. It has an output for each
agent, whose rewards and lifetimes may differ. So an agent's return ends at its death, where the
authors' code carries it on to the team's end.
"""

from typing import Any, ClassVar, final

from jaxtyping import PRNGKeyArray

from canter.algos.multi.policy import TeamPPO
from canter.algos.multi.team import about_team
from canter.core.spec import ANY_ACTIONS, Spec


@final
class MAPPO(TeamPPO):
    about: ClassVar = about_team("mappo", "Yu et al. 2022", ANY_ACTIONS)

    def new_critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        (agents,), widths = spec.agent_axis, self.critic_arch
        return self.central(spec, agents, key, widths=widths, memory=self.memory, output_gain=1.0)
