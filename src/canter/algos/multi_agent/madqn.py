"""MADQN, as DI-engine defines it. It has no paper, and is not independent Q-learning.

Two additive teams learn by n-step TD. The agents of the second also see the global state. The first
acts, and bootstraps from the second's target, not from its own.
"""

from typing import ClassVar

import jax
from jaxtyping import PRNGKeyArray

from canter.algos.common.team import about_team, agent_networks
from canter.algos.multi_agent.qmix import AgentValues, QMIXModel, TeamValue
from canter.algos.multi_agent.vdn import VDN
from canter.core.options import Size
from canter.core.spec import DISCRETE, Spec
from canter.maths.averages import agent_sum
from canter.maths.choices import Choice, gather, greedy
from canter.maths.losses import huber
from canter.nets.multi_agent.team import AgentNetworks


class MADQNModel(QMIXModel):
    central_q: AgentNetworks


class MADQN(VDN):
    about: ClassVar = about_team("madqn", "DI-engine's own", DISCRETE)
    reads_state: ClassVar = True

    return_steps: Size = 3

    def bootstrap_action(self, values: AgentValues) -> Choice:
        return greedy(values.outputs[1], values.legal)

    def bootstrap_q(self, model: MADQNModel, values: AgentValues, action: Choice) -> TeamValue:
        return agent_sum(gather(values.outputs[1], action), values.obs.alive)

    def td_losses(
        self, model: MADQNModel, values: AgentValues, action: Choice, y: TeamValue
    ) -> tuple[dict[str, TeamValue], TeamValue]:
        losses, td_error = super().td_losses(model, values, action, y)
        cooperation = huber(y - self.bootstrap_q(model, values, action), self.huber_delta)
        return losses | {"loss/cooperation": cooperation}, td_error

    def agent_networks(self, model: MADQNModel) -> tuple[AgentNetworks, ...]:
        return model.q, model.central_q

    def build(self, spec: Spec, key: PRNGKeyArray) -> MADQNModel:
        own_key, central_key = jax.random.split(key)
        central_q = agent_networks(
            self, spec, spec.n_joint, central_key, sees_state=True, memory=self.memory
        )
        return MADQNModel(**vars(super().build(spec, own_key)), central_q=central_q)
