"""What all algorithms that learn from a data set share. A step of theirs is a gradient step."""

from collections.abc import Callable

from canter.algos.from_store import FromStore
from canter.core.agent import Logged, Phase, Update


class Offline(FromStore):
    norm_obs: bool = True
    """Standardise each element of a Box observation with the statistics of the data."""
    norm_reward: bool = True
    """Divide rewards, and any costs, by the deviation of their discounted sums in the data."""

    def store_phase(self, update: Callable[..., Update], length: int = 1) -> Phase:
        return Phase("learn", update, Logged(self.batch_size, length))
