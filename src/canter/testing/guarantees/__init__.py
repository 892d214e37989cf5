"""A guarantee is a function of the subject, a kind of action and an empty folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from canter.core.spec import ANY_ACTIONS
from canter.testing.subject import Subject

Test = Callable[[Subject, str, Path], None]

EVERY_KIND: tuple[str, ...] = ANY_ACTIONS


@dataclass(frozen=True)
class Guarantee:
    test: Test
    features: tuple[str, ...]  # that an algorithm must have, for it to apply
    kinds: tuple[str, ...]  # of action, each of which is tried; if none, the algorithm's usual one


def guarantee(*features: str, kinds: tuple[str, ...] = ()) -> Callable[[Test], Guarantee]:
    return lambda test: Guarantee(test, features, kinds)
