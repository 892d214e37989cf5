"""DQN whose hidden layers also learn by ST-DIM (Anand et al. 2019): see `nets/contrast.py`."""

from typing import Any, ClassVar

import jax
from jaxtyping import PRNGKeyArray

from canter.algos.value.dqn import DQN, QLosses, QModel
from canter.core.algorithm import About
from canter.core.experience import Window
from canter.core.options import NonNegative
from canter.core.spec import DISCRETE, Spec
from canter.nets.contrast import Contrast


class ContrastiveQModel(QModel):
    contrast: Contrast


class DQNSTDIM(DQN):
    about: ClassVar = About("dqn_stdim", "value", "Anand et al. 2019, on DQN", DISCRETE)

    contrast_weight: NonNegative = 0.1
    """Weight of the contrastive loss."""

    def loss(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> QLosses:
        terms, priorities = super().loss(model, target, window, key)
        step = jax.tree.map(lambda x: x[0], window.steps)
        contrast = model.contrast.losses(model.q, step.obs.value, step.next_obs.value, None).mean()
        return QLosses(terms | {"loss/contrast": self.contrast_weight * contrast}, priorities)

    def build(self, spec: Spec, key: PRNGKeyArray) -> ContrastiveQModel:
        q = super().build(spec, key).q
        return ContrastiveQModel(q, spec.branches, Contrast(q, jax.random.fold_in(key, 2**16)))
