"""Independent PPO: de Witt et al. 2020, "Is Independent Learning All You Need in the StarCraft
Multi-Agent Challenge?". Each agent's critic, like its actor, sees only its own observation.
"""

from typing import Any, ClassVar, final

from jaxtyping import PRNGKeyArray

from canter.algos.multi.policy import TeamPPO
from canter.algos.multi.team import about_team
from canter.core.spec import ANY_ACTIONS, Spec


@final
class IPPO(TeamPPO):
    about: ClassVar = about_team("ippo", "de Witt et al. 2020", ANY_ACTIONS)
    reads_state: ClassVar = False

    def new_critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return self.members(
            spec, 1, key, widths=self.critic_arch, memory=self.memory, output_gain=1.0
        )
