"""CrossQ: Bhatt et al. 2024, "CrossQ: Batch Normalization in Deep Reinforcement Learning for
Greater Sample Efficiency and Simplicity".

It is SAC with no target networks. Its critics have batch renormalisation, and see the steps and
their successors as one batch.

The paper's critics are 2048 wide, which wants a GPU. Its actor is normalised too; this one is not,
so that it can serve as the `init` of the other actor-critics.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.base import NoMemoryOptions
from canter.algos.actor_critic.critics import Critics, Optimizer, delayed
from canter.algos.actor_critic.sac import SAC, SACModel, SampledAction
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Metrics, Update
from canter.core.experience import Obs
from canter.core.options import Count, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition
from canter.nets.renorm import RenormCritic


class CrossQ(NoMemoryOptions, SAC):
    about: ClassVar = About("crossq", "control", "Bhatt et al. 2024", ("continuous",))
    parts_with_targets: ClassVar = ()
    tau: ClassVar = 1.0  # type: ignore[misc]
    layer_norm: ClassVar = False  # type: ignore[misc]

    policy_delay: Size = 3
    """Steps of the critics for each step of the actor and the temperature."""
    renorm_warm_up: Count = 100_000
    """Gradient steps with plain batch normalisation, before the running statistics correct it."""

    @property
    def optimizer(self) -> Optimizer:
        return Optimizer(self, momentum=0.5)

    def update_critics(
        self,
        state: TrainState,
        batch: Transition,
        sampled: SampledAction,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> Update:
        """This is figure 2."""
        now, after = (batch.obs.value, batch.action), (batch.next_obs.value, sampled.action)
        both = jax.tree.map(lambda *halves: jnp.concatenate(halves), now, after)
        is_warm = clock.updates >= self.renorm_warm_up

        def loss(model: SACModel) -> tuple[Array, Any]:
            outputs, norms = zip(*(q.on_batch(*both, is_warm) for q in model.critics), strict=True)
            q, next_q = jnp.split(jnp.stack(outputs)[..., 0], 2, axis=1)
            next_value = next_q.min(0) + sampled.entropy_bonus
            y = jax.lax.stop_gradient(batch.reward + batch.discount * next_value)
            return squared_td_loss(q, y, batch.weight), (jnp.abs(q - y).mean(0), norms)

        state, value, (td_errors, norms) = self.optimizer.step(state, loss, clock, "critics")
        critics = tuple(map(RenormCritic.with_statistics, state.model.critics, norms))
        return Update(state.with_parts(critics=critics), {"loss/q": value}, td_errors)

    def update_actor(
        self, state: TrainState, obs: Obs, noise: Array, key: PRNGKeyArray, clock: Clock
    ) -> tuple[TrainState, Metrics]:
        step = partial(super().update_actor, state, obs, noise, key, clock)
        return delayed(state, self.policy_delay, step)

    def new_critics(self, spec: Spec, keys: Iterable[PRNGKeyArray]) -> Critics:
        return tuple(map(RenormCritic.of, super().new_critics(spec, keys)))
