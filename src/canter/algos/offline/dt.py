"""Decision Transformer: Chen et al. 2021, "Decision Transformer: Reinforcement Learning via
Sequence Modeling". It is behaviour cloning on the episode so far and the return-to-go.
In acting, that is `target_return` less the rewards that it has been told of.

The time step is coded by sinusoids, not by a table, so an episode may be of any length. The
return-to-go is scaled by the range that the data shows, and held within it. There is no weight
decay, warm-up of the learning rate, or dropout within the attention.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, model_validator

from canter.algos.common.networks import new_network
from canter.algos.offline.bc import BC, BCState, OutputHead
from canter.core.algorithm import About, Decision, Logged, Phase, Update
from canter.core.experience import Hindsight, Obs, ReturnRange
from canter.core.options import Positive, Real, Share, Size
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED, Spec
from canter.maths.averages import TINY, masked_mean
from canter.maths.branches import as_inputs
from canter.nets.layers import Linear
from canter.nets.network import Network
from canter.nets.sequence.attention import CausalTransformer, sinusoidal_encoding

RETURN_SPAN = 4.0  # of the scaled return-to-go: about that of a standardised observation

Tokens = Float[Array, "*batch tokens size"]


class DTModel(eqx.Module):
    of_return: Linear
    of_obs: Network
    of_action: Linear
    of_time: Linear
    transformer: CausalTransformer
    output: Linear
    head: OutputHead
    returns: ReturnRange  # of the data

    def tokens(self, return_to_go: Array, obs: Obs, action: Array, time: Array) -> Tokens:
        """Return three tokens for each step: the return-to-go, the observation, and the action."""
        lowest, highest, _ = jax.lax.stop_gradient(self.returns)
        share = (jnp.clip(return_to_go, lowest, highest) - lowest) / jnp.maximum(
            highest - lowest, TINY
        )
        parts = (
            self.of_return(RETURN_SPAN * (share[..., None] - 0.5)),
            self.of_obs(obs.value),
            self.of_action(as_inputs(self.head.branches, action)),
        )
        when = self.of_time(sinusoidal_encoding(time, len(self.of_time.bias)))
        return jnp.stack(parts, axis=-2) + when[..., None, :]


class DTMemory(NamedTuple):
    tokens: Tokens  # of the steps before this one, oldest first
    time: Int[Array, "*batch"]


class DT(BC):
    about: ClassVar = About("dt", "offline", "Chen et al. 2021", UNMIXED, needs=("data",))
    acting_options: ClassVar = (*BC.acting_options, "target_return")
    model_options: ClassVar = (*BC.model_options, "embedding_size", "n_layers", "n_heads")
    reads_reward: ClassVar = True

    target_return: Real | None = None
    """The undiscounted return to aim for, which `load` can change. None is the best in the data."""
    batch_size: Size = 64
    """Sequences in each gradient step."""
    sequence_length: Size = 20
    """The paper's K: steps that it reads, the present one included."""
    net_arch: tuple[Size, ...] = ()
    """Widths of any hidden layers between an observation and its token."""
    embedding_size: Size = 64
    """Numbers in each token."""
    n_layers: Size = 2
    """Blocks of the transformer."""
    n_heads: Size = 1
    """Heads of each attention."""
    dropout: Annotated[Share, Field(lt=1)] | None = 0.1
    """The share of the tokens, and of what each block adds, that is dropped in learning."""
    max_grad_norm: Positive | None = 0.25
    """The global norm that gradients are clipped to, or None for no clipping."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.embedding_size % self.n_heads:
            raise ValueError(
                f"n_heads={self.n_heads} must divide embedding_size={self.embedding_size}."
            )
        return self

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        size, head, keys = self.embedding_size, OutputHead(spec.branches), jax.random.split(key, 6)
        return DTModel(
            Linear(1, size, keys[0]),
            new_network(self, spec.observation_space, size, keys[1]),
            Linear(spec.mask_size + spec.action_size, size, keys[2]),
            Linear(size, size, keys[3]),
            CausalTransformer(size, self.n_layers, self.n_heads, keys[4]),
            Linear(size, OutputHead.outputs(spec), keys[5]),
            head,
            ReturnRange(*jnp.zeros(3)),
        )

    def begin(self, model: DTModel) -> DTMemory:
        return DTMemory(
            jnp.zeros((3 * self.sequence_length - 3, self.embedding_size)), jnp.int32(0)
        )

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        assert obs.earned is not None
        target = model.returns.best if self.target_return is None else self.target_return
        return_to_go = target - obs.earned

        def with_step(action: Array) -> Tokens:
            newest = model.tokens(return_to_go, obs, action, memory.time)
            return jnp.concatenate([memory.tokens, newest], axis=1)

        unknown = jnp.zeros((obs.rows, len(model.head.branches) or len(model.output.bias)))
        exists = jnp.arange(3 * self.sequence_length)[::-1] // 3 <= memory.time[:, None]
        outputs = model.output(model.transformer(with_step(unknown), exists)[:, -2])
        action = self.action(model.head, outputs, obs, key if explore else None, clock)
        return Decision(action, DTMemory(with_step(action)[:, 3:], memory.time + 1))

    def phases(self) -> tuple[Phase, ...]:
        request = Logged(self.batch_size, self.sequence_length, hindsight=True)
        return (Phase("learn", self.update, request),)

    def predictions(self, model: DTModel, batch: Hindsight, key: PRNGKeyArray | None) -> Array:
        """Predict each step's action from the token of its observation."""
        steps = batch.window.steps
        tokens = model.tokens(batch.return_to_go, steps.obs, steps.action, batch.time).swapaxes(
            0, 1
        )
        tokens = tokens.reshape(len(tokens), -1, self.embedding_size)
        dropout = None if key is None or self.dropout is None else (self.dropout, key)
        read = model.transformer(tokens, batch.window.valid.T.repeat(3, axis=1), dropout)
        return model.output(read[:, 1::3].swapaxes(0, 1))

    def update(self, state: BCState, batch: Hindsight, key: PRNGKeyArray, clock: Clock) -> Update:
        steps, valid = batch.window[:2]

        def loss(model: DTModel) -> Array:
            outputs = self.predictions(model, batch, key)
            return masked_mean(
                self.cloning_losses(model.head, outputs, steps.obs, steps.action), valid
            )

        model = replace(state.model, returns=batch.returns)
        value, grads = jax.value_and_grad(loss)(model)
        moved = state.optimizer.step(model, grads, self.learning_rate(clock), self.max_grad_norm)
        return Update(BCState(*moved), {"loss/policy": value})
