"""DDPG: Lillicrap et al. 2016, "Continuous control with deep reinforcement learning".

Exploration noise is Gaussian; `noise_correlation` makes it the paper's Ornstein-Uhlenbeck process.
A small penalty keeps the actor's tanh from saturating, where it would stop learning for good.

With hybrid actions the actor also gives logits of the discrete choice, after Hausknecht and Stone
2016. Their critic reads those logits. This one values each choice, and the actor climbs the mean
under its softmax. The tanh and the penalty stand for their inverted gradients.
"""

from typing import ClassVar, final

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.deterministic import DeterministicModel
from canter.algos.control.hybrid import Parameterized
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.choices import Values
from canter.maths.returns import Transition


@final
class DDPG(OffPolicy, Parameterized):
    about: ClassVar = About("ddpg", "control", "Lillicrap et al. 2016", ("continuous", "hybrid"))
    chooses_by: ClassVar = "joint"

    def actor_outputs(self, spec: Spec) -> int:
        return spec.action_size + (spec.n_joint if spec.branches else 0)

    def preferences(
        self, model: DeterministicModel, obs: Obs, point: Array, key: PRNGKeyArray | None
    ) -> Values:
        logits = model.actor(obs.value)[..., model.layout.size :]
        return logits if key is None else logits + jax.random.gumbel(key, logits.shape)

    def actor_loss(self, state: Training, batch: Transition, action: Array) -> Float[Array, ""]:
        model, obs = state.model, batch.obs
        if not model.layout.branches:
            return super().actor_loss(state, batch, action)
        logits = self.preferences(model, obs, action, None)
        chances = jax.nn.softmax(logits, where=model.layout.legal(obs))
        value = (chances * self.choice_values(model, obs, action)).sum(-1)
        return -value.mean()
