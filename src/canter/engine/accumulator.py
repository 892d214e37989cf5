"""The sums behind the next row of metrics. They stay on the device until that row is due."""

from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float

from canter.core.errors import NumericalError


class PhaseSums(NamedTuple):
    calls: Float[Array, ""]
    sums: dict[str, Float[Array, ""]]


class MetricsAccumulator(NamedTuple):
    episodes: Float[Array, "4"]  # summed return, cost and length, and the count
    phases: dict[str, PhaseSums]

    def cleared(self) -> Self:
        return jax.tree.map(lambda x: np.zeros(x.shape, np.float32), self)

    def means(self, *, with_cost: bool) -> dict[str, float]:
        row = {}
        total, cost, length, count = np.asarray(self.episodes).tolist()
        if count:
            row = {"train/return": total / count, "train/length": length / count}
            if with_cost:
                row["train/cost"] = cost / count
        for calls, sums in self.phases.values():
            if float(calls):
                row |= {name: float(value) / float(calls) for name, value in sums.items()}
        return row

    def check_finite(self) -> None:
        broken = [name for name, x in self.means(with_cost=True).items() if not np.isfinite(x)]
        if broken:
            raise NumericalError(
                f"{', '.join(broken)} became NaN or infinite. A lower learning_rate may help, and "
                "so may norm_obs and norm_reward, if they are off."
            )
