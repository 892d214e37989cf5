"""The values that a search may give an option."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from canter.core.errors import CanterError, OptionError
from canter.core.schedule import Schedule
from canter.experiments.grid import as_text
from canter.training.plan import Plan

# For an algorithm that has the option, if the user has not set it.
USUAL: dict[str, Any] = {
    "learning_rate": "log:1e-4..3e-3",
    "gamma": [0.9, 0.95, 0.98, 0.99, 0.995],
    "batch_size": [32, 64, 128, 256],
    "n_steps": [16, 32, 64, 128, 256],
    "n_epochs": [2, 4, 10, 20],
    "gae_lambda": [0.8, 0.9, 0.95, 0.98],
    "clip_range": [0.1, 0.2, 0.3],
    "return_steps": [1, 3, 5],
    "target_update_interval": [100, 250, 500, 1000, 2000],
}
WITHOUT_INTERVAL = {"tau": "log:0.002..0.05"}  # where the targets move at every update
WITH_BONUS = {"ent_coef": "log:1e-5..0.03"}  # where that is a weight, and no temperature

_RANGE = re.compile(r"(log:)?\s*(\S+?)\s*\.\.\s*(\S+)", re.IGNORECASE)

Check = Callable[[dict[str, Any]], Plan]  # refuses options that are not valid


@dataclass(frozen=True)
class Choice:
    values: dict[str, Any]  # by their text, since Optuna stores no lists

    def drawn(self, trial: Any, name: str) -> Any:
        return self.value(trial.suggest_categorical(name, list(self.values)))

    def value(self, stored: str) -> Any:
        return self.values[stored]

    def __str__(self) -> str:
        return ",".join(self.values)


@dataclass(frozen=True)
class Range:
    low: Any
    high: Any
    log: bool

    def drawn(self, trial: Any, name: str) -> Any:
        suggest = trial.suggest_int if isinstance(self.low, int) else trial.suggest_float
        return self.value(suggest(name, self.low, self.high, log=self.log))

    def value(self, stored: Any) -> Any:
        """Three digits are all that a search can tell apart."""
        rounded = stored if isinstance(self.low, int) else float(f"{stored:.3g}")
        return min(max(rounded, self.low), self.high)

    def __str__(self) -> str:
        return f"{'log:' * self.log}{self.low}..{self.high}"


Space = dict[str, Choice | Range]


def read_space(search: Any, check: Check) -> Space:
    if not isinstance(search, dict) or not search:
        raise OptionError(
            'search must be a dict, such as {"gamma": [0.9, 0.99], "learning_rate": '
            f'"log:1e-4..1e-2"}}, not {search!r}.'
        )
    return {name: _read(name, given, check) for name, given in search.items()}


def usual_space(start: Plan, fixed: dict[str, Any], check: Check) -> Space:
    known, space = type(start.config.algo).model_fields, Space()
    usual = USUAL | ({} if "target_update_interval" in known else WITHOUT_INTERVAL)
    usual |= (
        WITH_BONUS if isinstance(getattr(start.config.algo, "ent_coef", None), Schedule) else {}
    )
    for name, given in usual.items():
        if name in known and name not in fixed and name not in start.config.algo.model_options:
            if isinstance(given, list):
                given = [value for value in given if _is_valid(check, {name: value})]
            if len(given) > 1:
                space[name] = _read(name, given, check)
    if not space:
        raise OptionError("No usual option is left to vary. Name some in search (or --search).")
    return space


def _is_valid(check: Check, options: dict[str, Any]) -> bool:
    try:
        check(options)
    except CanterError:
        return False
    return True


def _read(name: str, given: Any, check: Check) -> Choice | Range:
    if isinstance(given, str) and (found := _RANGE.fullmatch(given.strip())):
        return _range(name, found, check)
    if isinstance(given, str) or not isinstance(given, Sequence) or not 2 <= len(given) <= 1000:
        raise OptionError(
            f"To search {name}, give 2 to 1,000 values, or a range such as 0.9..0.99 or "
            f"log:1e-4..1e-2, not {given!r}."
        )
    for value in given:
        check({name: value})
    return Choice({as_text(value): value for value in given})


def _range(name: str, found: re.Match, check: Check) -> Range:
    try:
        low, high, log = float(found[2]), float(found[3]), bool(found[1])
    except ValueError:
        raise OptionError(f"The range of {name} must be two numbers, not {found[0]!r}.") from None
    if not low < high or (log and low <= 0):
        above = ", and above 0" if log else ""
        raise OptionError(f"The range of {name} must rise{above}, unlike {found[0]!r}.")
    check({name: low})
    at_top = check({name: high})
    taken = getattr(at_top.config.algo, name, getattr(at_top.config.settings, name, None))
    written_whole = all(re.fullmatch(r"-?\d+", end) for end in found.groups()[1:])
    whole = written_whole if taken is None else isinstance(taken, int)  # None: an environment's
    return Range(int(low), int(high), log) if whole else Range(low, high, log)
