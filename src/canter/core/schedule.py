"""Options that change as a run goes on."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, PlainSerializer

from canter.core.arrays import AnyArray, namespace
from canter.core.errors import OptionError
from canter.core.options import Options, Positive, Real

# So many time constants bring an exponential schedule within 1% of its end.
TIME_CONSTANTS_IN_A_RUN = 5


class Clock(NamedTuple):
    """It tells how far a run has come, as floats. The exact counts stay with the loop."""

    steps: AnyArray
    updates: AnyArray


class Schedule(Options):
    """This is a constant, a straight line that then stays at `end`, or an exponential approach to
    it.
    """

    kind: Literal["constant", "linear", "exp"]
    start: Real
    end: Real
    decay: Positive | None = None
    """The length of the line, or the time constant of the exponential."""
    fraction: Positive = 1.0
    """Without `decay`: the share of the planned run that the change takes."""
    clock: Literal["steps", "updates"] = "steps"

    def __call__(self, clock: Clock) -> AnyArray:
        if self.kind == "constant" or self.decay is None:  # until it is planned, it has not begun
            return self.start
        elapsed = getattr(clock, self.clock) / self.decay
        xp = namespace(elapsed)
        left = xp.maximum(1 - elapsed, 0) if self.kind == "linear" else xp.exp(-elapsed)
        return self.end + (self.start - self.end) * left

    def planned(self, end: Clock) -> Self:
        """This schedule with its `decay` settled, for a run that ends at `end`."""
        if self.decay is not None or self.kind == "constant":
            return self
        length = max(self.fraction * getattr(end, self.clock), 1.0)
        decay = length if self.kind == "linear" else length / TIME_CONSTANTS_IN_A_RUN
        return self.model_copy(update={"decay": float(decay)})


def constant(value: float) -> Schedule:
    return Schedule(kind="constant", start=value, end=value)


def linear(start: float, end: float, fraction: float = 1.0) -> Schedule:
    return Schedule(kind="linear", start=start, end=end, fraction=fraction)


def without(schedules: dict[str, Schedule], unused: str) -> dict[str, Schedule]:
    return {name: schedule for name, schedule in schedules.items() if name != unused}


def _within(highest: float) -> BeforeValidator:
    def read(value: Any) -> Schedule:
        try:
            if isinstance(value, dict):
                value = Schedule(**{str(key): item for key, item in value.items()})
            elif not isinstance(value, Schedule):
                value = constant(value)
        except OptionError as error:
            detail = f": {str(error).rstrip('.')}" if isinstance(value, dict) else ""
            raise ValueError(
                'should be a number, or a schedule such as {"kind": "linear", "start": 1, "end": 0}'
                + detail
            ) from None
        if min(value.start, value.end) < 0:
            raise ValueError("should not be negative")
        if max(value.start, value.end) > highest:
            raise ValueError(f"should be at most {highest:g}")
        return value

    return BeforeValidator(read)


def _plain(schedule: Schedule) -> Any:
    """Return a schedule as a user would write it."""
    if schedule.kind == "constant":
        return schedule.start
    return schedule.model_dump(exclude_defaults=True)


ScheduledAmount = Annotated[Schedule, _within(float("inf")), PlainSerializer(_plain)]
ScheduledShare = Annotated[Schedule, _within(1.0), PlainSerializer(_plain)]
