"""P-DQN: Xiong et al. 2018, "Parametrized Deep Q-Networks Learning: Reinforcement Learning with
Discrete-Continuous Hybrid Action Space". The choice is the critic's maximum, as in DQN, and the
actor learns the best arguments of every choice, taken or not.

`multi_pass` is MP-DQN (Bester, James and Konidaris 2019). As there, the actor has a target too.
A tanh and a small penalty stand for their inverted gradients.
"""

from typing import ClassVar, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.algos.control.deterministic import DeterministicModel
from canter.algos.control.hybrid import Parameterized
from canter.algos.joint import Layout
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.errors import OptionError
from canter.core.experience import Obs
from canter.core.options import Count
from canter.core.spec import Spec
from canter.maths.choices import Values
from canter.maths.returns import Transition


@final
class PDQN(OffPolicy, Parameterized):
    about: ClassVar = About("pdqn", "control", "Xiong et al. 2018", ("hybrid",))
    chooses_by: ClassVar = "critics"
    model_options: ClassVar = (*Parameterized.model_options, "multi_pass", "arguments")
    # Its critics make the choice.
    critic_only: ClassVar = ()  # type: ignore[misc]

    multi_pass: bool = False
    """Value each choice with the arguments of the others set to zero."""
    arguments: tuple[tuple[Count, ...], ...] | None = None
    """For multi_pass: each choice's continuous parts, as [[0], [1], []]. None is equal shares."""

    def check(self, spec: Spec) -> None:
        super().check(spec)
        choices, size = spec.n_joint, spec.action_size
        if self.arguments is None:
            if self.multi_pass and size % choices:
                raise OptionError(
                    f"multi_pass cannot share {size} continuous parts equally among {choices} "
                    "choices. Say which each choice uses, as in arguments=[[0], [1], []]."
                )
        elif not self.multi_pass:
            raise OptionError("arguments has no effect without multi_pass=True.")
        elif len(self.arguments) != choices or {*sum(self.arguments, ())} != {*range(size)}:
            raise OptionError(
                f"arguments needs a list for each of the {choices} choices of {spec.action_space}. "
                f"Together they hold the continuous parts 0 to {size - 1}, and no others."
            )

    def _used(self, layout: Layout) -> Bool[np.ndarray, "choices size"]:
        parts = np.arange(layout.size)
        arguments = self.arguments or np.split(parts, layout.choices)
        return np.stack([np.isin(parts, own) for own in arguments])

    def choice_values(self, model: DeterministicModel, obs: Obs, point: Array) -> Values:
        if not self.multi_pass:
            return super().choice_values(model, obs, point)
        passes = jnp.where(self._used(model.layout)[:, None], point, 0)
        return jnp.diagonal(super().choice_values(model, obs, passes), axis1=0, axis2=2)

    def preferences(
        self, model: DeterministicModel, obs: Obs, point: Array, key: PRNGKeyArray | None
    ) -> Values:
        return self.choice_values(model, obs, point)

    def actor_loss(self, state: Training, batch: Transition, action: Array) -> Float[Array, ""]:
        """The sum over the legal choices."""
        values = self.choice_values(state.model, batch.obs, action)
        total = values.sum(-1, where=state.model.layout.legal(batch.obs))
        return -total.mean()
