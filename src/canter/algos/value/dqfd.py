"""DQfD: Hester et al. 2018, "Deep Q-learning from Demonstrations".

The demonstrations are learned from alone at first, and then stay in replay for good, with a bonus
on their priorities. On them, a margin loss lifts the demonstrated action above the others.
"""

from dataclasses import replace
from typing import ClassVar, final

import jax
import jax.numpy as jnp
import optax
from jaxtyping import PRNGKeyArray

from canter.algos.value.dqn import DeepQ
from canter.algos.value.learner import Fit, QModel, QState
from canter.core.agent import About, Demonstrations, Phase, Replayed, Update
from canter.core.experience import Window
from canter.core.options import Count, NonNegative, Share, Size
from canter.core.schedule import Clock, ScheduledShare, constant, linear
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized
from canter.maths.branches import to_joint
from canter.maths.losses import large_margin
from canter.maths.returns import n_step

PRETRAINING_PER_ITERATION = 1000  # so that a run can be stopped and saved meanwhile


@final
class DQfD(DeepQ):
    about: ClassVar = About("dqfd", "value", "Hester et al. 2018", DISCRETE, needs=("data",))

    dueling: bool = True
    return_steps: Size = 10
    learning_starts: Count = 0
    epsilon: ScheduledShare = constant(0.01)
    prioritized_replay: bool = True
    priority_alpha: Share = 0.4
    priority_beta: ScheduledShare = linear(0.6, 1.0)
    pretrain_steps: Count = 5000
    """Gradient steps on the demonstrations alone, at the start."""
    n_step_weight: NonNegative = 1.0
    """The paper's λ₁: the weight of the loss over return_steps, beside that over one step."""
    margin_weight: NonNegative = 1.0
    """The paper's λ₂: the weight of the margin loss."""
    margin: NonNegativeReward = Normalized(0.1)
    """By how much a demonstrated action's value should lead."""
    l2_weight: NonNegative = 1e-5
    """The paper's λ₃: the weight of the squared parameters."""
    demo_priority_bonus: NonNegative = 1.0
    """Added to the priorities of demonstrations."""

    def replayed(self, length: int, share: float | None = None) -> Replayed:
        demonstrations = Demonstrations(share, self.demo_priority_bonus)
        return replace(super().replayed(length), demonstrations=demonstrations)

    def phases(self) -> tuple[Phase, ...]:
        pretrain = Phase(
            "pretrain",
            self._pretrain,
            self.replayed(self.return_steps, share=1.0),
            repeats=PRETRAINING_PER_ITERATION,
            until_updates=self.pretrain_steps,
        )
        return pretrain, *super().phases()

    def _pretrain(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """The target follows after as many updates as it will later."""
        state, metrics, priorities = self.learn(state, window, key, clock)
        interval = max(self.target_update_interval // self.steps_per_iteration, 1)
        share = jnp.where(clock.updates % interval == 0, self.tau, 0)
        state = state._replace(target=optax.incremental_update(state.model, state.target, share))
        return Update(state, {"loss/pretrain": sum(metrics.values(), jnp.zeros(()))}, priorities)

    def fit(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> Fit:
        steps, valid = jax.tree.map(lambda x: x[:1], (window.steps, window.valid))
        step = n_step(window._replace(steps=steps, valid=valid), self.gamma)
        one_step, priorities = self.losses(model, target, step, key)
        many_steps, _ = self.losses(model, target, n_step(window, self.gamma), key)
        q, action = self.q_values(model, step.obs), to_joint(model.branches, step.action)
        assert window.demonstrated is not None
        shortfall = large_margin(q, action, self.margin, self.legal(model, step.obs))
        per_row = {
            "loss/q": one_step + self.n_step_weight * many_steps,
            "loss/margin": self.margin_weight * shortfall * window.demonstrated,
        }
        losses = {name: (window.weight * loss).mean() for name, loss in per_row.items()}
        size = optax.tree.norm(model, squared=True)
        return Fit(losses | {"loss/l2": self.l2_weight * size}, priorities)
