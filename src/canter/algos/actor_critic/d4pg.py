"""D4PG: Barth-Maron et al. 2018, "Distributed Distributional Deterministic Policy Gradients".

It is DDPG with C51's critic, n-step returns and prioritised replay. The actor maximises the mean.
The environments of `n_envs` stand for the paper's distributed actors. The targets have a Polyak
update, where the paper copies them, and a step's priority is its loss.
"""

from typing import ClassVar, Self

import jax
from jaxtyping import Array

from canter.algos.actor_critic.critics import PerAction
from canter.algos.actor_critic.ddpg import DDPG, PointOnlyOptions
from canter.algos.actor_critic.deterministic import DeterministicModel
from canter.algos.common.atoms import ATOM_OPTIONS, AtomOptions, atoms, with_support
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Update
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.core.units import Units
from canter.maths.losses import categorical_td_loss
from canter.maths.returns import Transition


class D4PG(PointOnlyOptions, DDPG, AtomOptions):
    about: ClassVar = About("d4pg", "control", "Barth-Maron et al. 2018", ("continuous",))
    model_options: ClassVar = (*DDPG.model_options, *ATOM_OPTIONS)

    return_steps: Size = 5
    prioritized_replay: bool = True

    def update_critic(
        self, state: TrainState, batch: Transition, next_action: Array, clock: Clock
    ) -> Update:
        next_logits = state.target.critics[0](batch.next_obs.value, next_action)

        def loss(model: DeterministicModel) -> tuple[Array, Array]:
            logits = model.critics[0](batch.obs.value, batch.action)
            losses = categorical_td_loss(
                logits, next_logits, batch.reward, batch.discount, atoms(self)
            )
            return (batch.weight * losses).mean(), losses

        state, value, priorities = self.optimizer.step(state, loss, clock, "critics")
        return Update(state, {"loss/q": value}, priorities)

    def action_value(self, model: DeterministicModel, obs: Obs, action: Array) -> PerAction:
        return jax.nn.softmax(model.critics[0](obs.value, action)) @ atoms(self)

    def output_sizes(self, spec: Spec) -> tuple[int, int]:
        return spec.action_size, self.n_atoms

    @property
    def needs_return_range(self) -> bool:
        return self.v_min is None or self.v_max is None

    def in_units(self, units: Units) -> Self:
        return with_support(super().in_units(units), units)
