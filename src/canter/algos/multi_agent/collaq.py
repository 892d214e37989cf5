"""CollaQ: Zhang et al. 2020, "Multi-Agent Collaboration via Reward Attribution Decomposition".

An agent's Q is Q_alone(o_alone) + Q_collab(o) − Q_collab(o_alone), where o_alone has the allies
taken out. QMIX mixes them, and a penalty holds Q_collab(o_alone) at zero.

`ally_features` says where an observation shows allies. Without it, observations are taken to show
none, and Q_collab attends to the allies' own observations, so acting needs the team in one place.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from canter.algos.common.team import about_team, agent_networks
from canter.algos.multi_agent.qmix import QMIX, AgentValues, QMIXModel, TeamValue
from canter.core.arrays import Tree
from canter.core.errors import OptionError
from canter.core.options import Count, NonNegative
from canter.core.spec import DISCRETE, Spec
from canter.maths.averages import agent_sum
from canter.maths.choices import Choice, Values, gather
from canter.nets.multi_agent.team import AgentNetworks, TeamObs
from canter.nets.sequence.attention import Attention

EMBEDDING = 32


class AllyAttention(NamedTuple):
    embedding: AgentNetworks
    attention: Attention


class CollaQModel(QMIXModel):
    collab_q: AgentNetworks
    allies: AllyAttention | None  # only without `ally_features`


class CollaQ(QMIX):
    about: ClassVar = about_team("collaq", "Zhang et al. 2020", DISCRETE)
    model_options: ClassVar = (*QMIX.model_options, "ally_features")

    ally_features: tuple[Count, ...] | tuple[str, ...] | None = None
    """Where an observation shows allies: positions in a vector, or keys of a Dict."""
    alone_weight: NonNegative = 1.0
    """The paper's α: weight of the penalty on what Q_collab gives an agent that is alone."""

    def agent_q(self, model: CollaQModel, outputs: tuple[Array, ...]) -> Values:
        alone, with_allies, without_allies = outputs
        return alone + (with_allies - without_allies)

    def td_losses(
        self, model: CollaQModel, values: AgentValues, action: Choice, y: TeamValue
    ) -> tuple[dict[str, TeamValue], TeamValue]:
        """Each agent's penalty is squared by itself, so opposite signs cannot cancel."""
        losses, td_error = super().td_losses(model, values, action, y)
        penalty = agent_sum(gather(values.outputs[2], action) ** 2, values.obs.alive)
        return losses | {"loss/alone": self.alone_weight * 0.5 * penalty}, td_error

    def agent_networks(self, model: CollaQModel) -> tuple[AgentNetworks, ...]:
        return model.q, model.collab_q, model.collab_q

    def network_inputs(self, model: CollaQModel, obs: TeamObs) -> tuple[TeamObs, ...]:
        if model.allies is None:
            alone = obs._replace(value=self.without_allies(obs.value))
            return alone, obs, alone
        embedded = jax.nn.relu(model.allies.embedding(obs))
        is_ally = obs.alive[..., None, :] & ~jnp.eye(obs.alive.shape[-1], dtype=bool)
        allies = model.allies.attention(embedded, embedded, is_ally)
        return obs, *(obs._replace(value=(obs.value, x)) for x in (allies, jnp.zeros_like(allies)))

    def without_allies(self, value: Tree) -> Tree:
        features = self.ally_features or ()
        if isinstance(value, dict):
            return value | {key: jax.tree.map(jnp.zeros_like, value[key]) for key in features}
        return jnp.where(np.isin(np.arange(value.shape[-1]), features), 0, value)

    def build(self, spec: Spec, key: PRNGKeyArray) -> CollaQModel:
        keys, space, allies = jax.random.split(key, 4), spec.observation_space, None
        if not self.ally_features:
            embedding = agent_networks(self, spec, EMBEDDING, keys[2], widths=())
            allies = AllyAttention(embedding, Attention(EMBEDDING, 1, keys[3]))
            space = spaces.Tuple([space, spaces.Box(-np.inf, np.inf, (EMBEDDING,))])
        collab_q = agent_networks(
            self, spec, spec.n_joint, keys[1], space=space, memory=self.memory
        )
        return CollaQModel(**vars(super().build(spec, keys[0])), collab_q=collab_q, allies=allies)

    def check(self, spec: Spec) -> None:
        super().check(spec)
        space = spec.observation_space
        places: list = list(space.spaces) if isinstance(space, spaces.Dict) else []
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            places = list(range(space.shape[0]))
        for feature in self.ally_features or ():
            if feature not in places:
                raise OptionError(
                    f"ally_features holds {feature!r}, but it takes positions in a vector or keys "
                    f"of a Dict that all agents observe, and they observe {space}."
                )
