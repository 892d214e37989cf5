"""CrossQ: Bhatt et al. 2024, "CrossQ: Batch Normalization in Deep Reinforcement Learning for
Greater Sample Efficiency and Simplicity". SAC with no target networks. Its critics have batch
renormalisation, and see the steps and their successors as one batch.

The paper's critics are 2048 wide, which wants a GPU. Its actor is normalised too; this one is not,
so that it can serve as the `init` of the other actor-critics.
"""

from typing import Any, ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.control.learner import Metrics, delayed, regression
from canter.algos.control.sac import Next, SoftActorCritic
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import About, Update
from canter.core.experience import Obs
from canter.core.options import Count, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.returns import Transition
from canter.nets.renorm import RenormCritic


@final
class CrossQ(OffPolicy, SoftActorCritic):
    about: ClassVar = About("crossq", "control", "Bhatt et al. 2024", ("continuous",))
    with_targets: ClassVar = ()
    momentum: ClassVar = 0.5
    tau: ClassVar = 1.0  # type: ignore[misc]
    layer_norm: ClassVar = False  # type: ignore[misc]

    policy_delay: Size = 3
    """Steps of the critics for each step of the actor and the temperature."""
    renorm_warm_up: Count = 100_000
    """Gradient steps with plain batch normalisation, before the running statistics correct it."""

    def new_critics(self, spec: Spec, keys: Any) -> Any:
        network = self.critic_networks(spec)
        return tuple(RenormCritic.of(network(1, key, spec.action_size)) for key in keys)

    def evaluate(
        self, state: Training, batch: Transition, then: Next, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """Figure 2."""
        now, after = (batch.obs.value, batch.action), (batch.next_obs.value, then.action)
        both = jax.tree.map(lambda *halves: jnp.concatenate(halves), now, after)
        warm = clock.updates >= self.renorm_warm_up

        def critic_loss(model: Any) -> tuple[Array, Any]:
            outputs, norms = zip(*(q.on_batch(*both, warm) for q in model.critics), strict=True)
            q, next_q = jnp.split(jnp.stack(outputs)[..., 0], 2, axis=1)
            y = jax.lax.stop_gradient(batch.reward + batch.discount * (next_q.min(0) + then.bonus))
            return regression(q, y, batch.weight), (jnp.abs(q - y).mean(0), norms)

        state, loss, (priorities, norms) = self.descend(state, critic_loss, clock, "critics")
        critics = tuple(map(RenormCritic.with_statistics, state.model.critics, norms))
        return Update(state.with_parts(critics=critics), {"loss/q": loss}, priorities)

    def improve(
        self, state: Training, obs: Obs, noise: Array, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Training, Metrics]:
        improve = super().improve
        return delayed(state, self.policy_delay, lambda: improve(state, obs, noise, key, clock))
