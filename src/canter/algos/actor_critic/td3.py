"""TD3: Fujimoto, van Hoof and Meger 2018, "Addressing Function Approximation Error in Actor-Critic
Methods". It is DDPG with clipped double Q-learning, target policy smoothing and delayed updates.
"""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.base import ActorCritic
from canter.algos.actor_critic.critics import (
    PerAction,
    cost_q,
    delayed,
    q_values,
    regress_critics,
    update_cost_critics,
)
from canter.algos.actor_critic.deterministic import (
    NOISE_AFTER_INIT,
    DeterministicModel,
    DeterministicOptions,
    noisy_point,
    update_actor_and_targets,
)
from canter.algos.actor_critic.networks import Noise
from canter.algos.common.joint import ActionLayout
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Algorithm, Update
from canter.core.experience import Obs
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.returns import Transition


class TD3Options(DeterministicOptions):
    policy_delay: Size = 2
    """Steps of the critics for each step of the actor and the targets."""
    target_policy_noise: NonNegative = 0.2
    """Standard deviation of the noise that smooths the target action, in the unit box."""
    target_noise_clip: NonNegative = 0.5
    """The most that the noise on the target action may be."""


class TD3(ActorCritic, TD3Options):
    about: ClassVar = About("td3", "control", "Fujimoto et al. 2018", ("continuous",))
    acting_options: ClassVar = ("action_noise",)
    parts_with_targets: ClassVar[tuple[str, ...]] = ("actor", "critics", "cost_critics")
    actor_part: ClassVar[str] = "actor"

    def update(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """This is one step of algorithm 1."""
        state, metrics, td_errors = self.update_critics(state, batch, key, clock)

        def objective(model: Any, action: Array) -> PerAction:
            q = q_values(model.critics[:1], batch.obs, action)[0]
            return self.constraint.objective(q, cost_q(model, batch.obs, action), state.multiplier)

        step = partial(
            update_actor_and_targets, self, state, batch.obs, objective, clock, self.actor_part
        )
        state, actor_metrics = delayed(state, self.policy_delay, step)
        return Update(state, metrics | actor_metrics, td_errors)

    def update_critics(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """Both critics regress on the smaller target critic's value (equation 10)."""
        next_action = self.smoothed_target_action(state, batch.next_obs, key)
        next_q = q_values(state.target.critics, batch.next_obs, next_action).min(0)
        y = batch.reward + batch.discount * next_q
        state, metrics, td_errors = regress_critics(self.optimizer, state, batch, y, clock)
        state, cost_metrics = update_cost_critics(self.optimizer, state, batch, next_action, clock)
        return Update(state, metrics | cost_metrics, td_errors)

    def smoothed_target_action(self, state: TrainState, obs: Obs, key: PRNGKeyArray) -> Array:
        """This is equation 14."""
        action = state.target.point(obs)
        noise = self.target_policy_noise * jax.random.normal(key, action.shape)
        noise = jnp.clip(noise, -self.target_noise_clip, self.target_noise_clip)
        return jnp.clip(action + noise, -1, 1)

    def greedy_action(self, model: Any, obs: Obs) -> Array:
        return model.point(obs)

    def exploring_action(
        self, model: Any, obs: Obs, last_noise: Noise, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Array, Noise]:
        return noisy_point(self, model.point(obs), last_noise, key, clock)

    def noise_size(self, model: Any) -> int:
        return model.layout.size

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        actor_key, *critic_keys = jax.random.split(key, 3)
        return DeterministicModel(
            self.networks.actor(spec, spec.action_size, actor_key),
            self.networks.critics(spec, critic_keys),
            self.networks.cost_critics(spec, key),
            ActionLayout((), spec.action_size),
        )

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"action_noise": NOISE_AFTER_INIT}
