"""DQfD: Hester et al. 2018, "Deep Q-learning from Demonstrations".

It first learns from the demonstrations alone. They then stay in the replay buffer for good, with a
bonus on their priorities. On them, a margin loss lifts the demonstrated action above the others.
"""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import PRNGKeyArray

from canter.algos.value.dqn import DQN, QLosses, QModel, QState
from canter.core.algorithm import About, Demonstrations, Phase, Replayed, Update
from canter.core.experience import Window
from canter.core.options import Count, NonNegative, Share, Size
from canter.core.schedule import Clock, ScheduledShare, constant, linear
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized
from canter.maths.branches import legal_joint, to_joint
from canter.maths.losses import large_margin
from canter.maths.returns import n_step

PRETRAINING_PER_ITERATION = 1000  # so that a run can be stopped and saved meanwhile


class DQfD(DQN):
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
    """The paper's λ₁: the weight of the n-step loss, beside the one-step loss."""
    margin_weight: NonNegative = 1.0
    """The paper's λ₂: the weight of the margin loss."""
    margin: NonNegativeReward = Normalized(0.1)
    """By how much a demonstrated action's value should lead."""
    l2_weight: NonNegative = 1e-5
    """The paper's λ₃: the weight of the L2 regularisation."""
    demo_priority_bonus: NonNegative = 1.0
    """Added to the priorities of demonstrations."""

    def loss(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> QLosses:
        """This is the paper's J(Q), the sum of its four losses."""
        assert window.demonstrated is not None
        steps, valid = jax.tree.map(lambda x: x[:1], (window.steps, window.valid))
        step = n_step(window._replace(steps=steps, valid=valid), self.gamma)
        one_step_loss, priorities = self.td_loss(model, target, step, key)
        n_step_loss, _ = self.td_loss(model, target, n_step(window, self.gamma), key)
        q, action = self.q_values(model, step.obs), to_joint(model.branches, step.action)
        legal = legal_joint(model.branches, step.obs.mask)
        margin_loss = large_margin(q, action, self.margin, legal) * window.demonstrated
        terms = {
            "loss/q": (window.weight * (one_step_loss + self.n_step_weight * n_step_loss)).mean(),
            "loss/margin": self.margin_weight * (window.weight * margin_loss).mean(),
            "loss/l2": self.l2_weight * optax.tree.norm(model, squared=True),
        }
        return QLosses(terms, priorities)

    def pretrain(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """The target network moves after as many updates as it will later."""
        state, metrics, priorities = self.update(state, window, key, clock)
        interval = max(self.target_update_interval // self.steps_per_iteration, 1)
        tau = jnp.where(clock.updates % interval == 0, self.tau, 0)
        state = state._replace(target=optax.incremental_update(state.model, state.target, tau))
        return Update(state, {"loss/pretrain": sum(metrics.values(), jnp.zeros(()))}, priorities)

    def replay_request(self, length: int, demo_ratio: float | None = None) -> Replayed:
        demonstrations = Demonstrations(demo_ratio, self.demo_priority_bonus)
        return replace(super().replay_request(length), demonstrations=demonstrations)

    def phases(self) -> tuple[Phase, ...]:
        pretraining = Phase(
            "pretrain",
            self.pretrain,
            self.replay_request(self.return_steps, demo_ratio=1.0),
            repeats=PRETRAINING_PER_ITERATION,
            until_updates=self.pretrain_steps,
        )
        return pretraining, *super().phases()
