"""The bases of the algorithms that learn from a data set. A step of theirs is a gradient step."""

from typing import Any, ClassVar

from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.common.networks import NetworkOptions
from canter.algos.common.off_policy import OffPolicy
from canter.core.algorithm import Algorithm, Decision
from canter.core.experience import Obs
from canter.core.options import Size, with_same_options
from canter.core.schedule import Clock
from canter.core.spec import Spec


class Offline(NetworkOptions, Algorithm):
    batch_size: Size = 256
    """Transitions in each gradient step."""
    norm_obs: bool = True
    """Standardise each element of a Box observation with the statistics of the data."""
    norm_reward: bool = True
    """Divide rewards, and any costs, by the deviation of their discounted sums in the data."""


class OfflineForm(Offline):
    """It has the networks of an online algorithm, and acts alike. Only its update differs."""

    online_class: ClassVar[type[OffPolicy]]

    @property
    def online(self) -> Any:
        """Return the online algorithm, with the options that the two share."""
        return with_same_options(self.online_class, self, random_warm_up=False)

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        return self.online.build(spec, key)

    def init(self, model: Any) -> Any:
        return self.online.init(model)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        return self.online.act(model, memory, obs, key, clock, explore=explore)

    def value(self, model: Any, memory: Any, obs: Obs) -> Float[Array, " batch"]:
        return self.online.value(model, memory, obs)
