"""`contract`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canter.policy.metadata import algorithm_class
from canter.testing.guarantees import Guarantee, actions, learning, state
from canter.testing.subject import Subject

GUARANTEES = [
    found
    for module in (actions, learning, state)
    for found in vars(module).values()
    if isinstance(found, Guarantee)
]


@dataclass(frozen=True)
class ContractCheck:
    """Calling it raises if the algorithm breaks the guarantee that it is named after."""

    guarantee: Guarantee
    subject: Subject
    kind: str

    def __call__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.guarantee.test(self.subject, self.kind, Path(folder))

    def __str__(self) -> str:
        return self.guarantee.test.__name__ + f"-{self.kind}" * bool(self.guarantee.kinds)


def contract(
    algo: Any, *, small: dict[str, Any] | None = None, precise: dict[str, Any] | None = None
) -> list[ContractCheck]:
    """Return the checks that apply to an algorithm. Each is a function without arguments.

    Args:
        algo: The algorithm's class.
        small: Options under which a run takes a moment. Those with the usual names, such as
            `net_arch` and `buffer_size`, are set already. An iteration's steps must divide 32.
        precise: Options under which its critic learns a tiny task to within 0.35, in 6,000 steps.
    """
    subject = Subject(algorithm_class(algo), small or {}, precise or {})

    def kinds(guarantee: Guarantee) -> list[str]:
        if not guarantee.kinds:
            return [subject.usual_actions]
        takes = subject.has if subject.has("spaces") else "picks".__eq__
        return [kind for kind in guarantee.kinds if takes(kind)]

    applying = (found for found in GUARANTEES if all(map(subject.has, found.features)))
    return [ContractCheck(found, subject, kind) for found in applying for kind in kinds(found)]
