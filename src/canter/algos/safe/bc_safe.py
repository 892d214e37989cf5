"""BC-Safe: Liu et al. 2024, "Datasets and Benchmarks for Offline Safe Reinforcement Learning".

It is behaviour cloning of only those episodes whose cost is within the limit.
"""

from typing import ClassVar

from canter.algos.offline.bc import BC
from canter.core.algorithm import About, Logged, Phase
from canter.core.spec import UNMIXED


class BCSafe(BC):
    about: ClassVar = About("bc_safe", "safe", "Liu et al. 2024", UNMIXED, needs=("data", "cost"))

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size, within_limit=True)),)
