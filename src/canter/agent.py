"""The protocol and the building blocks for an algorithm of your own. See docs/extending.md."""

from canter.algos.policy_gradient.batch import RolloutBatch
from canter.core.algorithm import (
    About,
    Algorithm,
    AllLogged,
    Decision,
    Demonstrations,
    Ended,
    Fresh,
    Logged,
    Online,
    Phase,
    Priorities,
    Recent,
    Replayed,
    Update,
)
from canter.core.experience import Bounds, Hindsight, Obs, Step, Survey, Totals, Window
from canter.core.options import Count, NonNegative, Positive, Share, Size
from canter.core.schedule import Clock, Schedule, ScheduledAmount
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.maths.averages import masked_mean
from canter.maths.branches import to_joint
from canter.maths.choices import gather, greedy
from canter.maths.distributions import Categorical, Gaussian, TanhGaussian
from canter.maths.losses import clipped_surrogate, huber, value_loss
from canter.maths.returns import Transition, gae, n_step
from canter.nets.adam import Adam
from canter.nets.network import Network

__all__ = [
    "About",
    "Adam",
    "Algorithm",
    "AllLogged",
    "Bounds",
    "Categorical",
    "Clock",
    "Count",
    "Decision",
    "Demonstrations",
    "Ended",
    "Fresh",
    "Gaussian",
    "Hindsight",
    "Logged",
    "Network",
    "NonNegative",
    "Obs",
    "Online",
    "Phase",
    "Positive",
    "Priorities",
    "Recent",
    "Replayed",
    "RolloutBatch",
    "Schedule",
    "ScheduledAmount",
    "Share",
    "Size",
    "Spec",
    "Step",
    "Survey",
    "TanhGaussian",
    "TeamSpec",
    "Totals",
    "Transition",
    "Update",
    "Window",
    "clipped_surrogate",
    "gae",
    "gather",
    "greedy",
    "huber",
    "masked_mean",
    "n_step",
    "to_joint",
    "value_loss",
]
