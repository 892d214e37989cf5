"""The protocol for an algorithm of your own. See docs/architecture.md."""

from canter.core.agent import About, Algorithm, Decision, Fresh, Phase, Priorities, Replayed, Update
from canter.core.experience import Bounds, Obs, Step, Window
from canter.core.schedule import Clock
from canter.core.spec import Spec

__all__ = [
    "About",
    "Algorithm",
    "Bounds",
    "Clock",
    "Decision",
    "Fresh",
    "Obs",
    "Phase",
    "Priorities",
    "Replayed",
    "Spec",
    "Step",
    "Update",
    "Window",
]
