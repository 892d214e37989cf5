"""The protocol for an algorithm of your own. See docs/extending.md."""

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
from canter.maths.returns import Transition, n_step
from canter.nets.adam import Adam
from canter.nets.network import Network

__all__ = [
    "About",
    "Adam",
    "Algorithm",
    "AllLogged",
    "Bounds",
    "Clock",
    "Count",
    "Decision",
    "Demonstrations",
    "Ended",
    "Fresh",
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
    "Schedule",
    "ScheduledAmount",
    "Share",
    "Size",
    "Spec",
    "Step",
    "Survey",
    "TeamSpec",
    "Totals",
    "Transition",
    "Update",
    "Window",
    "n_step",
]
