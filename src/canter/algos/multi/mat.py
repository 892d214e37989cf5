"""The Multi-Agent Transformer: Wen et al. 2022, "Multi-Agent Reinforcement Learning is a Sequence
Modeling Problem".

An encoder attends over the agents' observations and gives the values. A decoder chooses the actions
one agent after another, so acting needs the whole team in one place. As in the authors' code, the
critic learns GAE's returns, with no target network. Both heads are linear.
"""

from typing import Any, ClassVar, Self, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import model_validator

from canter.algos.multi.policy import CommonGoal
from canter.algos.multi.team import about_team, as_input, input_size, viewed
from canter.algos.policy.learner import Examples, PerStep, unrolled
from canter.algos.policy.model import Acted, Distribution, Memories
from canter.core.agent import Decision
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import ANY_ACTIONS, Spec
from canter.nets.agent_attention import Block, TeamDecoder, TeamEncoder
from canter.nets.layers import LayerNorm, Linear
from canter.nets.network import Activation


@final
class MAT(CommonGoal):
    about: ClassVar = about_team("mat", "Wen et al. 2022", ANY_ACTIONS)
    model_options: ClassVar = (*CommonGoal.model_options, "n_layers", "n_heads", "decentralized")
    reads_state: ClassVar = False
    learns_late: ClassVar = True  # so that acting keeps the policy, which is dear to find again
    # The critic is the encoder, which the actor reads too.
    critic_arch: ClassVar = None  # type: ignore[misc]
    critic_learning_rate: ClassVar = None  # type: ignore[misc]

    net_arch: tuple[Size, ...] = (64,)
    """Widths of the layers that embed an observation. The transformer is as wide as the last."""
    activation_fn: Activation = "relu"
    """Between those layers, if there are several. The transformer has GELU."""
    n_layers: Size = 1
    """Blocks in the encoder, and in the decoder."""
    n_heads: Size = 1
    """Heads of each attention."""
    decentralized: bool = False
    """The paper's MAT-Dec: in the decoder's place, actors that see only their own observations."""

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if not self.net_arch or self.net_arch[-1] % self.n_heads:
            raise ValueError(f"n_heads={self.n_heads} must divide the last width of net_arch.")
        return self

    def _blocks(self, key: PRNGKeyArray, *, decodes: bool) -> tuple[Block, ...]:
        keys = jax.random.split(key, self.n_layers)
        return tuple(Block(self.net_arch[-1], self.n_heads, k, decodes=decodes) for k in keys)

    def new_critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> TeamEncoder:
        keys, width = jax.random.split(key, 3), self.net_arch[-1]
        before = self.net_arch if self.memory else self.net_arch[:-1]
        members = self.members(
            spec, width, keys[0], widths=before, memory=self.memory, output_gain=1.0
        )
        return TeamEncoder(
            members,
            LayerNorm(width),
            self._blocks(keys[1], decodes=False),
            Linear(width, 1, keys[2], 0.01),
        )

    def new_actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        if self.decentralized:
            return super().new_actor(spec, outputs, key)
        keys, width = jax.random.split(key, 3), self.net_arch[-1]
        embedding, output = (
            Linear(input_size(spec), width, keys[0]),
            Linear(width, outputs, keys[1], 0.01),
        )
        return TeamDecoder(embedding, self._blocks(keys[2], decodes=True), output)

    def predictions(self, model: Any, batch: Examples) -> tuple[Array, PerStep | None]:
        """In learning, the earlier agents' actions are known, so one pass serves all."""
        if self.decentralized:
            return super().predictions(model, batch)
        encoder, alive = model.critic, batch.obs.alive
        encoded = encoder.encoded(unrolled(encoder.members, batch.memory.critic, batch), alive)
        outputs = model.actor(encoded, as_input(model.branches, batch.action), alive)
        return outputs, encoder.output(encoded)[..., 0]

    def act(
        self,
        model: Any,
        memory: Memories,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        if self.decentralized:
            return super().act(model, memory, obs, key, clock, explore=explore)
        alive: Any = obs.alive
        remembered, embedded = model.critic.members.step(memory.critic, viewed(obs).value)
        encoded = model.critic.encoded(embedded, alive)

        def decode(action: Array, _: None) -> tuple[Array, Distribution]:
            """Each pass settles one more agent. The same key keeps the earlier ones' actions."""
            outputs = model.actor(encoded, as_input(model.branches, action), alive)
            policy = model.policy(outputs, obs.mask)
            return policy.sample(key) if explore else policy.best(), policy

        first = model.policy(model.actor.output(encoded), obs.mask).best()  # only lends its shape
        action, policies = jax.lax.scan(decode, jnp.zeros_like(first), length=alive.shape[-1])
        policy = jax.tree.map(lambda x: x[-1], policies)
        return Decision(action, memory._replace(critic=remembered), Acted(memory, policy))
