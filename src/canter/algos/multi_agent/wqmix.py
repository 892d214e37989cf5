"""Weighted QMIX: Rashid et al. 2020, "Weighted QMIX: Expanding Monotonic Value Function
Factorisation for Deep Multi-Agent Reinforcement Learning".

An unrestricted Q* learns beside QMIX, and gives both their targets. QMIX's error counts in full
only for the joint actions that may be the best, so it need not fit the others.
"""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.algos.common.team import about_team, agent_networks, central_network
from canter.algos.multi_agent.qmix import QMIX, AgentValues, QMIXModel, TeamValue
from canter.core.options import Share
from canter.core.spec import DISCRETE, Spec
from canter.maths.choices import Choice, gather
from canter.maths.losses import huber
from canter.nets.multi_agent.team import AgentNetworks, CentralNetwork


class WQMIXModel(QMIXModel):
    star_q: AgentNetworks
    star_mixer: CentralNetwork


class WQMIX(QMIX):
    about: ClassVar = about_team("wqmix", "Rashid et al. 2020", DISCRETE)

    weighting: Literal["optimistic", "central"] = "optimistic"
    """Full weight where QMIX is too low, or else where the action is greedy or beats the greedy."""
    low_weight: Share = 0.1
    """The paper's α: the weight of all other steps."""

    def bootstrap_q(self, model: WQMIXModel, values: AgentValues, action: Choice) -> TeamValue:
        """This is Q*."""
        agent_q = jnp.where(values.obs.alive, gather(values.outputs[1], action), 0)
        return model.star_mixer(values.obs, agent_q)

    def td_losses(
        self, model: WQMIXModel, values: AgentValues, action: Choice, y: TeamValue
    ) -> tuple[dict[str, TeamValue], TeamValue]:
        losses, td_error = super().td_losses(model, values, action, y)
        in_full, best = td_error > 0, values.greedy_action
        if self.weighting == "central":
            is_greedy = ((action == best) | ~values.obs.alive).all(-1, keepdims=True)
            in_full = is_greedy | (y > self.bootstrap_q(model, values, best))
        return {
            "loss/q": jnp.where(in_full, 1, self.low_weight) * losses["loss/q"],
            "loss/q_star": huber(y - self.bootstrap_q(model, values, action), self.huber_delta),
        }, td_error

    def agent_networks(self, model: WQMIXModel) -> tuple[AgentNetworks, ...]:
        return model.q, model.star_q

    def build(self, spec: Spec, key: PRNGKeyArray) -> WQMIXModel:
        own_key, agents_key, mixer_key = jax.random.split(key, 3)
        return WQMIXModel(
            **vars(super().build(spec, own_key)),
            star_q=agent_networks(self, spec, spec.n_joint, agents_key, memory=self.memory),
            star_mixer=central_network(self, spec, 1, mixer_key, action_inputs=spec.agent_axis[0]),
        )
