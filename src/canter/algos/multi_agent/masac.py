"""Multi-agent SAC, as DI-engine defines it, for continuous and for discrete actions.

Each agent's actor sees its own observation. Its critics also see the global state, and learn from
its own reward. The agents share one temperature.
"""

import math
from typing import Any, ClassVar, Literal

from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.base import NoMemoryOptions
from canter.algos.actor_critic.discrete_sac import DiscreteSAC, DiscreteSACModel
from canter.algos.actor_critic.networks import CentralCritics, Feedforward
from canter.algos.actor_critic.sac import SAC
from canter.algos.common.joint import check_joint
from canter.algos.common.team import SHARING, TeamOptions, about_team
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Decision, Update
from canter.core.experience import Obs, Window
from canter.core.options import Real, Share, Size, with_same_options
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED, Spec
from canter.maths.averages import masked_mean


class MASACOptions(NoMemoryOptions, TeamOptions):
    model_options: ClassVar[tuple[str, ...]] = (*SAC.model_options, *SHARING)
    critic_only: ClassVar[Any] = ()  # the critics see more through the environment's state()
    return_steps: ClassVar = 1  # as an agent may leave within a longer window

    n_envs: Size = 4
    buffer_size: Size = 100_000
    net_arch: tuple[Size, ...] = (64, 64)
    entropy_share: Share = 0.5
    """Discrete actions: the entropy that "auto" holds, as a share of the most there can be."""


class DiscreteMASAC(MASACOptions, DiscreteSAC):
    @property
    def networks(self) -> Feedforward:
        return CentralCritics(self)


class MASAC(MASACOptions, SAC):
    about: ClassVar = about_team("masac", "DI-engine's own, after Haarnoja et al. 2018", UNMIXED)
    chooses_by: ClassVar = "joint"

    target_entropy: Real | Literal["auto"] = "auto"
    """The entropy to hold. "auto" is minus the action dimensions, or for choices entropy_share."""

    @property
    def networks(self) -> Feedforward:
        return CentralCritics(self)

    def entropy_target(self, obs: Obs, action_size: int) -> Any:
        """A dimension that an agent lacks settles at the entropy of the uniform, ln 2."""
        lacking = 0 if obs.mask is None else masked_mean((~obs.mask).sum(-1), obs.alive)
        return super().entropy_target(obs, action_size - lacking) + lacking * math.log(2)

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    def form(self, is_discrete: bool) -> Any:
        """Return the algorithm that serves this kind of action."""
        return with_same_options(DiscreteMASAC, self) if is_discrete else super()

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        return self.form(bool(spec.branches)).build(spec, key)

    def learn(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        return self.form(isinstance(state.model, DiscreteSACModel)).learn(state, window, key, clock)

    def begin(self, model: Any) -> Any:
        return self.form(isinstance(model, DiscreteSACModel)).begin(model)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        return self.form(isinstance(model, DiscreteSACModel)).act(
            model, memory, obs, key, clock, explore=explore
        )

    def value(self, model: Any, memory: Any, obs: Obs) -> Float[Array, " batch"]:
        return self.form(isinstance(model, DiscreteSACModel)).value(model, memory, obs)
