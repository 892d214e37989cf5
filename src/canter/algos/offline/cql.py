"""CQL: Kumar et al. 2020, "Conservative Q-Learning for Offline Reinforcement Learning".

It is SAC whose critics are pushed down on all actions and up on those of the data: CQL(H), with the
importance-sampled log-sum-exp of appendix F.
"""

import math
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.critics import Critics, q_values
from canter.algos.actor_critic.sac import SACModel
from canter.algos.common.train_state import TrainState
from canter.algos.offline.offline_sac import OfflineSAC
from canter.core.algorithm import About, Metrics, Update
from canter.core.experience import Obs, Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.units import Normalized, PositiveReward, Reward
from canter.maths.returns import Transition
from canter.nets.adam import Adam
from canter.nets.chunked import mean_in_pieces

LARGEST_LOG_WEIGHT = math.log(1e6)


class TunedWeight(NamedTuple):
    log_weight: Float[Array, ""]
    optimizer: Adam


def _soft_maximum(
    critics: Critics, samples: tuple[Obs, Array, Array], temperature: float
) -> Float[Array, ""]:
    """Estimate T ln ∫ exp(Q(s, a) / T) da by importance sampling, as a mean over all rows."""
    obs, actions, log_densities = samples
    weighted = q_values(critics, obs, actions.swapaxes(0, 1)) / temperature - log_densities.T
    return temperature * (jax.nn.logsumexp(weighted, axis=1).mean() - math.log(weighted.shape[1]))


class CQL(OfflineSAC):
    about: ClassVar = About("cql", "offline", "Kumar et al. 2020", ("continuous",), needs=("data",))

    backup_entropy: bool = False
    conservative_weight: PositiveReward = Normalized(0.1)
    """The paper's α: the weight of the gap, beside half the squared TD error."""
    gap_temperature: PositiveReward = Normalized(0.05)
    """Temperature of the gap's log-sum-exp. The lower, the more only the highest values count."""
    target_gap: Reward | None = None
    """The paper's τ: tune the weight until the gap is this large. None keeps it fixed."""
    n_action_samples: Size = 10
    """Actions drawn from each of: the unit box, the policy here, the policy at the next state."""

    def init(self, model: SACModel) -> TrainState:
        start = jnp.log(jnp.float32(self.conservative_weight))
        multiplier = None if self.target_gap is None else TunedWeight(start, Adam.of(start))
        return super().init(model)._replace(multiplier=multiplier)

    def critic_penalty(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, critics: Critics, q: Array
    ) -> tuple[Any, Metrics]:
        shape = (self.n_action_samples, *batch.action.shape)
        uniform_key, noise_key = jax.random.split(key)
        noise, next_noise = jax.random.normal(noise_key, (2, *shape))
        uniform = jax.random.uniform(uniform_key, shape, minval=-1)
        proposals = (
            (uniform, jnp.full(shape[:-1], -shape[-1] * math.log(2))),
            self.online.policy(state.model, batch.obs).from_noise(noise),
            self.online.policy(state.model, batch.next_obs).from_noise(next_noise),
        )
        actions, log_densities = map(jnp.concatenate, zip(*proposals, strict=True))
        by_state = batch.obs, actions.swapaxes(0, 1), log_densities.T
        activations = log_densities.size * max(self.critic_arch or self.net_arch, default=1)
        soft_maximum = partial(_soft_maximum, temperature=self.gap_temperature)
        gap = mean_in_pieces(soft_maximum, critics, by_state, activations) - q.mean()
        tuned = state.multiplier
        weight = self.conservative_weight if tuned is None else jnp.exp(tuned.log_weight)
        return weight * len(critics) * gap, {"critic/gap": gap}

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        state, metrics, priorities = super().update(state, window, key, clock)
        if self.target_gap is not None:
            log_weight, optimizer = state.multiplier
            slack = self.target_gap - metrics["critic/gap"]
            log_weight, optimizer = optimizer.step(log_weight, slack, self.learning_rate(clock))
            log_weight = jnp.minimum(log_weight, LARGEST_LOG_WEIGHT)
            state = state._replace(multiplier=TunedWeight(log_weight, optimizer))
            metrics |= {"critic/conservative_weight": jnp.exp(log_weight)}
        return Update(state, metrics, priorities)
