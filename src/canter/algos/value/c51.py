"""C51: Bellemare, Dabney and Munos 2017, "A Distributional Perspective on Reinforcement Learning".

The network gives each action's return as probabilities of fixed, evenly spaced atoms.
"""

from typing import ClassVar, Self

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.atoms import ATOM_OPTIONS, AtomOptions, atoms, with_support
from canter.algos.common.networks import new_network
from canter.algos.value.dqn import DQN, PerTransition, QModel
from canter.core.algorithm import About
from canter.core.experience import Obs
from canter.core.spec import DISCRETE, Spec
from canter.core.units import Units
from canter.maths.branches import to_joint
from canter.maths.choices import Values, gather
from canter.maths.losses import categorical_td_loss, dueling_q
from canter.maths.returns import Transition


class C51(DQN, AtomOptions):
    about: ClassVar = About("c51", "value", "Bellemare, Dabney and Munos 2017", DISCRETE)
    model_options: ClassVar = (*DQN.model_options, *ATOM_OPTIONS)
    huber_delta: ClassVar = None  # type: ignore[misc]

    double_q: bool = False

    def td_loss(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        """This is algorithm 1. A transition's priority is its loss."""
        next_action = self.greedy_choice(model if self.double_q else target, batch.next_obs)
        next_logits = gather(self.logits(target, batch.next_obs), next_action[:, None])
        action = to_joint(model.branches, batch.action)
        logits = gather(self.logits(model, batch.obs), action[:, None])
        loss = categorical_td_loss(logits, next_logits, batch.reward, batch.discount, atoms(self))
        return loss, loss

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        outputs = self.n_atoms * (spec.n_joint + self.dueling)
        return QModel(new_network(self, spec.observation_space, outputs, key), spec.branches)

    def logits(self, model: QModel, obs: Obs) -> Float[Array, "*batch atoms actions"]:
        outputs = model.q(obs.value)
        outputs = outputs.reshape(*outputs.shape[:-1], self.n_atoms, -1)
        return dueling_q(outputs) if self.dueling else outputs

    def q_values(self, model: QModel, obs: Obs) -> Values:
        return jax.nn.softmax(self.logits(model, obs).swapaxes(-1, -2)) @ atoms(self)

    @property
    def needs_return_range(self) -> bool:
        return self.v_min is None or self.v_max is None

    def in_units(self, units: Units) -> Self:
        return with_support(super().in_units(units), units)
