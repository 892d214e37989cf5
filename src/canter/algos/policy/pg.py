"""REINFORCE: Williams 1992, "Simple Statistical Gradient-Following Algorithms".

One step along the mean of G · ∇ ln π, where G is the discounted return from each step on.
"""

from typing import ClassVar, final

from canter.algos.policy.monte_carlo import MonteCarlo
from canter.algos.policy.surrogate import PolicyGradient, ScoreFunction
from canter.core.agent import About
from canter.core.options import Size
from canter.core.schedule import ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED


@final
class PG(ScoreFunction, MonteCarlo, PolicyGradient):
    about: ClassVar = About("pg", "policy", "Williams 1992", UNMIXED, aliases=("reinforce",))

    batch_size: Size | None = None
    n_epochs: Size = 1
    learning_rate: ScheduledAmount = linear(1e-2, 0.0)
    ent_coef: ScheduledAmount = constant(0.01)
