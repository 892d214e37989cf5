"""QTRAN-base: Son et al. 2019, "QTRAN: Learning to Factorize with Transformation for Cooperative
Multi-Agent Reinforcement Learning".

An unrestricted joint Q learns by TD. The sum of the agents' Q, plus a value of the state, is made
to equal it at the greedy joint action and to lie above it elsewhere. The joint Q and that value
read the global state, and a sum of encodings of the agents' hidden features.
"""

import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.common.team import about_team, agent_networks, central_network
from canter.algos.multi_agent.qmix import AgentValues, QMIXModel, TeamValue
from canter.algos.multi_agent.vdn import VDN
from canter.core.options import NonNegative
from canter.core.spec import DISCRETE, Spec
from canter.maths.choices import Choice, Values
from canter.maths.losses import huber
from canter.nets.layers import Linear
from canter.nets.multi_agent.team import CentralNetwork, TeamObs

ENCODING = 32  # numbers that each agent's network gives after its Q


class JointNetworks(NamedTuple):
    with_action: Linear
    q: CentralNetwork
    v: CentralNetwork


def sum_over_agents(encodings: Array, obs: TeamObs) -> Array:
    return jnp.where(obs.alive[..., None], jax.nn.relu(encodings), 0).sum(-2)


class QTRAN(VDN):
    about: ClassVar = about_team("qtran", "Son et al. 2019", DISCRETE)
    reads_state: ClassVar = True

    greedy_weight: NonNegative = 1.0
    """The paper's λ_opt: weight of the gap at the greedy joint action."""
    others_weight: NonNegative = 1.0
    """The paper's λ_nopt: weight of a negative gap at the joint action taken."""

    def bootstrap_q(self, model: QMIXModel, values: AgentValues, action: Choice) -> TeamValue:
        """This is the joint Q. A sum forgets who did what, so each encoding names its agent."""
        agents, one_hot = action.shape[-1], jax.nn.one_hot(action, math.prod(model.branches))
        ids = jnp.broadcast_to(jnp.eye(agents), (*action.shape, agents))
        inputs = jnp.concatenate([values.outputs[0][..., -ENCODING:], one_hot, ids], axis=-1)
        return model.mixer.q(
            values.obs, sum_over_agents(model.mixer.with_action(inputs), values.obs)
        )

    def td_losses(
        self, model: QMIXModel, values: AgentValues, action: Choice, y: TeamValue
    ) -> tuple[dict[str, TeamValue], TeamValue]:
        """These are L_td, L_opt and L_nopt."""
        encoding = sum_over_agents(values.outputs[0][..., -ENCODING:], values.obs)
        state_value = model.mixer.v(values.obs, encoding)

        def gap(action: Choice) -> TeamValue:
            joint_q = jax.lax.stop_gradient(self.bootstrap_q(model, values, action))
            return self.q_tot(model, values, action) - joint_q + state_value

        td_error = y - self.bootstrap_q(model, values, action)
        return {
            "loss/q": huber(td_error, self.huber_delta),
            "loss/greedy_gap": self.greedy_weight * 0.5 * gap(values.greedy_action) ** 2,
            "loss/other_gaps": self.others_weight * 0.5 * jnp.minimum(gap(action), 0) ** 2,
        }, td_error

    def agent_q(self, model: QMIXModel, outputs: tuple[Array, ...]) -> Values:
        return outputs[0][..., :-ENCODING]

    def build(self, spec: Spec, key: PRNGKeyArray) -> QMIXModel:
        agents_key, joint_key = jax.random.split(key)
        action_key, *keys = jax.random.split(joint_key, 3)
        q = agent_networks(self, spec, spec.n_joint + ENCODING, agents_key, memory=self.memory)
        joint_q, v = (central_network(self, spec, 1, key, action_inputs=ENCODING) for key in keys)
        with_action = Linear(ENCODING + spec.n_joint + spec.agent_axis[0], ENCODING, action_key)
        return QMIXModel(q, JointNetworks(with_action, joint_q, v), spec.branches)
