"""A2C: the synchronous form of Mnih et al. 2016, "Asynchronous Methods for Deep RL".

One step of the plain policy gradient on each short rollout. With `gae_lambda=1` the advantages are
the paper's n-step returns less the value. The optimiser is Adam, where the paper has RMSProp.
"""

from typing import ClassVar, final

from canter.algos.policy.on_policy import OnPolicy
from canter.algos.policy.surrogate import ScoreFunction, SurrogateLearner
from canter.core.agent import About
from canter.core.options import Share, Size
from canter.core.schedule import ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED


@final
class A2C(ScoreFunction, OnPolicy, SurrogateLearner):
    about: ClassVar = About("a2c", "policy", "Mnih et al. 2016", UNMIXED)

    n_envs: Size = 16
    n_steps: Size = 5
    batch_size: Size | None = None
    n_epochs: Size = 1
    learning_rate: ScheduledAmount = linear(2e-3, 0.0)
    gae_lambda: Share = 1.0
    normalize_advantage: bool = False
    ent_coef: ScheduledAmount = constant(0.01)
