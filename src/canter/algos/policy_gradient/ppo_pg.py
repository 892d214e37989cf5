"""PPO without a critic: the clipped objective of Schulman et al. 2017 on Monte Carlo returns."""

from typing import ClassVar

from canter.algos.policy_gradient.batch import Loss, RolloutBatch, clipped_terms, total_loss
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.pg import PG
from canter.algos.policy_gradient.ppo import ClipOptions
from canter.core.algorithm import About
from canter.core.options import Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED


class PPOPG(PG, ClipOptions):
    about: ClassVar = About("ppo_pg", "policy", "Schulman et al. 2017", UNMIXED)

    batch_size: Size | None = 1024
    n_epochs: Size = 10
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    ent_coef: ScheduledAmount = constant(0.0)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        return total_loss(clipped_terms(self, model, batch, clock), batch, self.ent_coef(clock))
