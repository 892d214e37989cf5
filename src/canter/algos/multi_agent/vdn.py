"""VDN: Sunehag et al. 2018, "Value-Decomposition Networks for Cooperative Multi-Agent Learning".

It learns as QMIX does, but the team's Q_tot is the sum of the agents' Q.
"""

from typing import Any, ClassVar

from jaxtyping import PRNGKeyArray

from canter.algos.common.team import SHARING, about_team
from canter.algos.multi_agent.qmix import QMIX, TeamValue
from canter.algos.value.dqn import QLearningOptions
from canter.core.options import Size
from canter.core.schedule import ScheduledAmount, linear
from canter.core.spec import DISCRETE, Spec
from canter.maths.returns import PerStep
from canter.nets.multi_agent.team import TeamObs


class VDN(QMIX):
    about: ClassVar = about_team("vdn", "Sunehag et al. 2018", DISCRETE)
    model_options: ClassVar = (*QLearningOptions.model_options, *SHARING, "memory")
    reads_state: ClassVar[bool] = False
    mixer_width: ClassVar = 0  # type: ignore[misc]
    layer_norm: ClassVar = False  # type: ignore[misc]

    learning_rate: ScheduledAmount = linear(1.5e-3, 0.0)
    target_update_interval: Size = 500

    def mix(self, model: Any, agent_q: PerStep, obs: TeamObs) -> TeamValue:
        return agent_q.sum(-1, keepdims=True)

    def new_mixer(self, spec: Spec, key: PRNGKeyArray) -> None:
        return None
