"""The agent protocol: what an algorithm gives the loop. See docs/architecture.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import PlainSerializer, PrivateAttr

from canter.core.arrays import Tree
from canter.core.boxes import BoxReading, Images
from canter.core.errors import OptionError
from canter.core.experience import Obs
from canter.core.names import name_of
from canter.core.options import NonNegative, Options, Positive, Share, Size
from canter.core.schedule import Clock, Schedule
from canter.core.spec import ActionKind, Spec
from canter.core.units import Units, Unnormalized

BoundsMap = Literal["linear", "piecewise", "hyperbolic", "clip"]
UsersEncoder = Annotated[Callable[..., Any], PlainSerializer(name_of, when_used="json")]


@dataclass(frozen=True)
class About:
    """This is an algorithm's entry in `canter list`."""

    name: str
    family: str
    paper: str
    actions: tuple[ActionKind, ...]
    aliases: tuple[str, ...] = ()
    needs: tuple[Literal["data", "cost", "agents", "text"], ...] = ()
    images: bool = True  # whether an observation may hold any
    plans: bool = False  # it searches for each action, and so cannot be exported


class Decision(NamedTuple):
    # int32 `(batch, branches)`, or float32 `(batch, action_size)` in the unit box. A hybrid action
    # has the two side by side, as float32.
    action: Tree
    memory: Tree = None
    extras: Tree = None  # kept as `Step.extras`


Metrics = dict[str, Float[Array, ""]]


class Update(NamedTuple):
    state: Any
    metrics: Metrics
    priorities: Float[Array, " batch"] | None = None  # each row's absolute TD error, or the like


@dataclass(frozen=True)
class Fresh:
    """It asks for the newest rollout: a `Step` with the leading axes `(horizon, n_envs)`."""


@dataclass(frozen=True)
class Recent:
    """It asks for the newest `rollouts` as one `Step`, oldest first. Missing ones are padding."""

    rollouts: int


@dataclass(frozen=True)
class Ended:
    """It asks for the `Totals` of the episodes that ended in the newest rollout."""


@dataclass(frozen=True)
class Logged:
    """It asks for a `Window` of `batch_size` sequences from the data set."""

    batch_size: int
    length: int = 1
    starts: bool = False  # asks for a `Survey`, which holds the window
    within_limit: bool = False  # only from the episodes that cost at most `cost_limit`
    hindsight: bool = False  # asks for a `Hindsight`, which holds the window


@dataclass(frozen=True)
class AllLogged:
    """It asks for the whole data set in order: a `Step` with the leading axes `(steps, 1)`.

    A team's has one reward and one ending for all its agents, and no global state.
    """


@dataclass(frozen=True)
class Priorities:
    """Draw in proportion to priority^alpha, and correct for it with weights to the power beta."""

    alpha: float
    beta: Schedule


@dataclass(frozen=True)
class Demonstrations:
    """Draw some windows from the run's data set. Their `extras` are all zero.

    No window of such a batch has `bounds`.
    """

    share: float | None = None  # None draws them as if they lay in replay
    bonus: float = 0.0  # added to their priorities


@dataclass(frozen=True)
class Replayed:
    """It asks for a `Window` of `batch_size` sequences, from the newest `capacity` steps.

    The phases of an algorithm share one store, and one set of priorities.
    """

    capacity: int
    batch_size: int
    length: int = 1
    priorities: Priorities | None = None
    across_episodes: bool = False  # every step is valid, and a new episode follows an ended one
    stride: int = 1  # steps between the starts of the windows that have a priority
    demonstrations: Demonstrations | None = None


@dataclass(frozen=True)
class Phase:
    """This is one way in which an agent learns, the data that it wants, and how often."""

    name: str
    update: Callable[[Any, Any, PRNGKeyArray, Clock], Update]  # (state, batch, key, clock)
    data: Fresh | Recent | Ended | Replayed | Logged | AllLogged | None
    # A number counts environment steps. "start" is once, before the first rollout.
    every: int | Literal["iteration", "episode", "start"] = "iteration"
    after: int = 0  # environment steps that pass before it first runs
    repeats: int = 1  # calls each time it is due; -1 is one for each step since the last time
    gradient_steps: int = 1  # that one call takes; this is what `updates` counts
    until_updates: int | None = None  # it runs only while the run has had fewer


class Algorithm(Options, ABC):
    """This is an algorithm's options, and its pure functions of arrays.

    It learns from a data set, unless it is `Online`. It never sees an environment, a store or a
    logger. Inside `act`, `value` and an update, options of type float are traced values, so that
    changing one needs no new compilation: compute with them, but do not branch on them.
    """

    about: ClassVar[About]
    # The options that `load` may change, because no stored array depends on them.
    acting_options: ClassVar[tuple[str, ...]] = ()
    # The options that say what the model's arrays mean. A run takes them over from its `init`.
    model_options: ClassVar[tuple[str, ...]] = ("norm_obs",)
    # If a data set is optional: the defaults that apply when there is one. The first uses it.
    with_data: ClassVar[dict[str, Any]] = {}
    # Whether it is shown a team's global state, which can be expensive to compute and to store.
    reads_state: ClassVar[bool] = False
    # Whether `act` is shown the episode's return so far, which whoever plays must then report.
    reads_reward: ClassVar[bool] = False
    # For `init`: whether its critics value the task's reward, and what makes a discrete choice:
    # the actor's outputs for each branch, its outputs for each joint action, or the critics.
    learns_reward: ClassVar[bool] = True
    chooses_by: ClassVar[Literal["branch", "joint", "critics"]] = "branch"

    gamma: Share = 0.99
    """Discount factor."""
    norm_obs: bool = True
    """Standardise each element of a Box observation with running statistics."""
    norm_reward: bool = True
    """Divide rewards by the running deviation of the discounted return."""
    images: Images = "auto"
    """Whether a Box of three axes gets a CNN: by its shape, always as raw "pixels", or "none"."""
    cost_limit: NonNegative | None = None
    """The most that an episode may cost on average, undiscounted."""
    encoder: UsersEncoder | None = None
    """An Equinox module of your own, made as encoder(space, key), for reading observations."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the matrix products in learning. Weights, sums and acting stay in float32."""

    # The options that were given in the environment's units. Tracing hides that from their type.
    _unnormalized: tuple[str, ...] = PrivateAttr(())

    def model_post_init(self, context: Any) -> None:
        self._unnormalized = tuple(name for name, x in self if isinstance(x, Unnormalized))

    def in_units(self, units: Units) -> Self:
        """These options as `act`, `value` and updates get them: in normalised reward."""
        amounts = {name: getattr(self, name) / units.reward_scale for name in self._unnormalized}
        return self.model_copy(update=amounts)

    @property
    def needs_return_range(self) -> bool:
        """Tell whether the core must measure `Units.return_range`."""
        return False

    @property
    def has_critic(self) -> bool:
        """Tell whether `value` estimates the task's return."""
        return self.learns_reward and type(self).value is not Algorithm.value

    @property
    def box_reading(self) -> BoxReading:
        return BoxReading(self.images, self.norm_obs, self.encoder is not None)

    @classmethod
    def idle_options(cls) -> set[str]:
        """Return the inherited options that cannot apply to its actions. They are refused."""
        idle = set()
        if {"continuous", "hybrid"}.isdisjoint(cls.about.actions):
            idle |= {"bounds_map"}
        if "agents" in cls.about.needs:
            idle |= {"saute", "saute_penalty"}
        return idle & cls.model_fields.keys()

    @classmethod
    def defaults_for(cls, steps: int, spec: Spec) -> dict[str, Any]:
        """Return the defaults that depend on the run's length and task. No preset gets them."""
        return {}

    @classmethod
    def started_from(cls, earlier: "Algorithm") -> dict[str, Any]:
        """Return the defaults that replace the usual ones, in a run whose `init` comes from
        `earlier`.
        """
        shared = set(cls.model_options) & set(earlier.model_options)
        usual = cls.model_fields.get("norm_reward")
        if usual and usual.default and not isinstance(earlier, cls):
            shared -= {"norm_reward"}  # it relies on that more than on the other's critics
        shared |= {"encoder", "images"} | ({"gamma"} if earlier.has_critic else set())
        reading = {"critic_only": critic_only_keys(earlier)}
        return {name: getattr(earlier, name) for name in shared} | reading

    @property
    def steps_per_iteration(self) -> int:
        return 1

    def schedules(self, spec: Spec) -> dict[str, Schedule]:
        """Return the scheduled options that are in use, whose values are logged."""
        return {name: value for name, value in self if isinstance(value, Schedule)}

    def check(self, spec: Spec) -> None:
        """Raise a `CanterError` if these options cannot work in this environment."""

    @abstractmethod
    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        """Return a new model: a pytree of the arrays that `act` and `value` need.

        A policy stores it.
        """

    @abstractmethod
    def init(self, model: Any) -> Any:
        """Return the training state: `model` as its field of that name, targets, optimisers and so
        on.
        """

    def begin(self, model: Any) -> Tree:
        """Return one env's memory at the start of an episode."""
        return None

    @abstractmethod
    def act(
        self, model: Any, memory: Tree, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        """Decide for a batch of observations."""

    def value(self, model: Any, memory: Tree, obs: Obs) -> Float[Array, " batch"]:
        """Return the critic's estimate of the discounted return."""
        raise OptionError(f"{self.about.name} learns no estimate of the return.")

    def cost_value(self, model: Any, memory: Tree, obs: Obs) -> Float[Array, " batch"]:
        """Return the cost critic's estimate of the discounted cost."""
        raise OptionError(f"{self.about.name} learns no estimate of the cost.")

    @abstractmethod
    def phases(self) -> tuple[Phase, ...]:
        """Return what happens in each iteration, in order."""


class Online(Algorithm):
    """This is an algorithm that collects its own experience.

    Each iteration begins with a rollout.
    """

    n_envs: Size = 1
    """Copies of the environment that are stepped together."""
    bounds_map: BoundsMap = "linear"
    """How the unit box is laid over the interval that `bounds` allows."""
    clip_reward: Positive | None = None
    """Learn from rewards clipped to plus or minus this. Reported returns are not clipped."""
    saute: bool = False
    """Hold every episode to cost_limit, by showing the agent its budget (Sootla et al. 2022)."""
    saute_penalty: NonNegative | None = None
    """What a step beyond the budget loses, besides any reward above 0. None is a typical reward."""

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        acting: dict[str, Any] = {"bounds_map": bounds_map_of(earlier)}
        if uses_saute(earlier):
            acting |= {"saute": True, "cost_limit": earlier.cost_limit}
        return super().started_from(earlier) | acting

    @property
    @abstractmethod
    def horizon(self) -> int:
        """Return the steps that each env takes in one iteration."""

    @property
    def steps_per_iteration(self) -> int:
        return self.horizon * self.n_envs


def bounds_map_of(algo: Algorithm) -> BoundsMap:
    """Logged actions have the static scale, so what is learned from them is clipped to bounds."""
    return algo.bounds_map if isinstance(algo, Online) else "clip"


def uses_saute(algo: Algorithm) -> bool:
    return isinstance(algo, Online) and algo.saute


def critic_only_keys(algo: Algorithm) -> tuple[str, ...]:
    return getattr(algo, "critic_only", ())
