"""PPO whose actor also learns ST-DIM's contrastive task (Anand et al. 2019; `nets/contrast.py`).

The two losses are added, and both are taken on the same minibatch.
"""

from typing import ClassVar

import jax
from jaxtyping import PRNGKeyArray

from canter.algos.policy_gradient.batch import Loss, RolloutBatch
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.ppo import PPO
from canter.core.algorithm import About
from canter.core.experience import Step
from canter.core.options import NonNegative
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED, Spec
from canter.maths.averages import masked_mean
from canter.nets.contrast import Contrast


class ContrastiveModel(ActorCriticModel):
    contrast: Contrast


class PPOSTDIM(PPO):
    about: ClassVar = About("ppo_stdim", "policy", "Anand et al. 2019", UNMIXED)

    contrast_weight: NonNegative = 0.001
    """Weight of the contrastive loss."""

    def loss(self, model: ContrastiveModel, batch: RolloutBatch, clock: Clock) -> Loss:
        loss, metrics = super().loss(model, batch, clock)
        both = batch.obs, batch.next_obs
        obs, next_obs = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), both)
        losses = model.contrast.losses(model.actor, obs.value, next_obs.value, obs.alive)
        contrast = masked_mean(losses, obs.alive)
        return loss + self.contrast_weight * contrast, metrics | {"loss/contrast": contrast}

    def rollout_batch(self, model: ActorCriticModel, steps: Step) -> RolloutBatch:
        return super().rollout_batch(model, steps)._replace(next_obs=steps.next_obs)

    def build(self, spec: Spec, key: PRNGKeyArray) -> ContrastiveModel:
        model = super().build(spec, key)
        contrast = Contrast(model.actor, jax.random.fold_in(key, 2**16))
        return ContrastiveModel(**vars(model), contrast=contrast)
