"""P-DQN: Xiong et al. 2018, "Parametrized Deep Q-Networks Learning: Reinforcement Learning with
Discrete-Continuous Hybrid Action Space". The choice is the critic's maximum, as in DQN, and the
actor learns the best arguments of every choice, taken or not.

`multi_pass` is MP-DQN (Bester, James and Konidaris 2019). As there, the actor has a target too.
A tanh and a small penalty stand for their inverted gradients.
"""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from canter.algos.actor_critic.critics import PerAction
from canter.algos.actor_critic.ddpg import DDPG
from canter.algos.actor_critic.deterministic import DeterministicModel
from canter.algos.common.joint import ActionLayout
from canter.core.algorithm import About
from canter.core.errors import OptionError
from canter.core.experience import Obs
from canter.core.options import Count
from canter.core.schedule import ScheduledAmount, linear
from canter.core.spec import Spec
from canter.maths.choices import Values
from canter.maths.distributions import Point


class PDQN(DDPG):
    about: ClassVar = About("pdqn", "control", "Xiong et al. 2018", ("hybrid",))
    chooses_by: ClassVar = "critics"
    model_options: ClassVar = (*DDPG.model_options, "multi_pass", "arguments")
    # Its critics make the choice.
    critic_only: ClassVar = ()  # type: ignore[misc]

    # One critic and a maximum over choices: at DDPG's rate it climbs the noise of its targets.
    learning_rate: ScheduledAmount = linear(5e-4, 1e-4)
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

    def _used(self, layout: ActionLayout) -> Bool[np.ndarray, "choices size"]:
        parts = np.arange(layout.size)
        arguments = self.arguments or np.split(parts, layout.choices)
        return np.stack([np.isin(parts, own) for own in arguments])

    def choice_values(self, model: DeterministicModel, obs: Obs, point: Array) -> Values:
        if not self.multi_pass:
            return super().choice_values(model, obs, point)
        passes = jnp.where(self._used(model.layout)[:, None], point, 0)
        return jnp.diagonal(super().choice_values(model, obs, passes), axis1=0, axis2=2)

    def choice_scores(
        self, model: DeterministicModel, obs: Obs, point: Array, key: PRNGKeyArray | None
    ) -> Values:
        return self.choice_values(model, obs, point)

    def actor_objective(self, obs: Obs, multiplier: Any, model: Any, point: Point) -> PerAction:
        """The actor maximises the sum of the values of the legal choices."""
        return self.choice_values(model, obs, point).sum(-1, where=model.layout.legal(obs))

    def output_sizes(self, spec: Spec) -> tuple[int, int]:
        return spec.action_size, spec.n_joint
