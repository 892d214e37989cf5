"""`check`."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from pydantic import Field

from canter.algos.registry import REGISTRY, check_fit
from canter.core.errors import CanterError
from canter.core.names import name_of
from canter.core.options import Natural, Options, Whole
from canter.core.spec import Spec
from canter.envs.factory import EnvFactory
from canter.envs.gym.checker import findings
from canter.envs.ignored import ignored_features
from canter.envs.team_actions import AnyRule, bounds_rule
from canter.envs.vec_env import global_generators
from canter.evaluation.random_play import Play, play_at_random
from canter.evaluation.recommending import command, first_choice
from canter.jaxutil.setup import entry_point
from canter.runs import presets
from canter.system.display import readable

Spread = dict[str, float]  # its "min", "mean" and "max"

SLOW = 1000  # steps a second, below which the steps cost more than learning from replay does
_SORTS = {
    "online": "Online",
    "cost_limit": "With a cost limit",
    "data": "With a data set",
    "data_and_cost_limit": "With both",
}


class _Request(Options):
    steps: Annotated[Natural, Field(le=10**6)]
    seed: Whole


@dataclass(frozen=True)
class Check:
    """This is what random play showed of an environment. Printing it gives the report.

    Attributes:
        env, observation_space, action_space: As text. A team's spaces are by agent.
        backend: The one that training takes by default.
        steps, episodes, terminated: How many were played, ended, and ended by termination.
        steps_per_second: Of one env, stepped from Python.
        legal_share: Of the discrete choices, on average; None without masks.
        observations: The lowest and highest value of each Box.
        reward, cost: The `min`, `mean` and `max` of a step. `cost` is None if none is reported.
        returns, costs, lengths: The same of an episode, or None if none ended.
        checked: Whether Gymnasium's checker ran, which it does for one Python environment.
        warnings: What that checker found, and what else may hinder learning.
        algorithms: Those that fit, under `online`, `cost_limit`, `data` and `data_and_cost_limit`.
        command: The one to try first.
    """

    env: str
    observation_space: str | dict[str, str]
    action_space: str | dict[str, str]
    backend: str
    steps: int
    episodes: int
    terminated: int
    steps_per_second: float
    legal_share: float | None
    observations: dict[str, tuple[float, float]]
    reward: Spread | None
    cost: Spread | None
    returns: Spread | None
    costs: Spread | None
    lengths: Spread | None
    checked: bool
    warnings: list[str]
    algorithms: dict[str, list[str]]
    command: str

    def __str__(self) -> str:
        def spread(found: Spread | None) -> str | None:
            shown = {name: readable(x) for name, x in (found or {}).items()}
            return "{mean}, from {min} to {max}".format(**shown) if shown else None

        def each(space: str | dict[str, str]) -> str:
            return space if isinstance(space, str) else "\n".join(map(": ".join, space.items()))

        seen = (
            f"{name} from {readable(a)} to {readable(b)}"
            for name, (a, b) in self.observations.items()
        )
        legal, cut = self.legal_share, self.episodes - self.terminated
        compiled = "; training runs compiled" if self.backend == "compiled" else ""
        rows = {
            "Observations": each(self.observation_space),
            "Actions": each(self.action_space),
            "Masks": "none" if legal is None else f"{legal:.0%} of the choices are legal",
            "Scales": "\n".join(seen),
            "Reward": spread(self.reward),
            "Cost": spread(self.cost) or "none",
            "Episodes": f"{self.episodes:,} ({self.terminated:,} terminated, {cut:,} cut short)",
            "Return": spread(self.returns),
            "Episode's cost": spread(self.costs),
            "Length": spread(self.lengths),
            "Speed": f"{self.steps_per_second:,.0f} steps a second{compiled}",
            "Gymnasium checker": "ran" if self.checked else "is only for one Python environment",
        }
        fits = {_SORTS[sort]: ", ".join(names) for sort, names in self.algorithms.items()}
        warned = (textwrap.fill(text, 96, subsequent_indent="  ") for text in self.warnings)
        lines = [f"{self.env}, over {self.steps:,} random steps", *_aligned(rows)]
        lines += ["", "Warnings:" if self.warnings else "No warnings.", *(f"- {w}" for w in warned)]
        return "\n".join(
            [
                *lines,
                "",
                "Algorithms that fit:",
                *_aligned(fits),
                "",
                "Try first:",
                f"  {self.command}",
            ]
        )


def _aligned(rows: dict[str, Any]) -> Iterator[str]:
    for heading, text in rows.items():
        lines = (part for line in (text or "").splitlines() for part in textwrap.wrap(line, 78))
        yield from (f"{'' if row else heading:<20}{line}" for row, line in enumerate(lines))


@entry_point
def check(
    env: Any,
    *,
    env_kwargs: dict[str, Any] | None = None,
    preprocess: str | None = None,
    bounds: Any = None,
    steps: int = 2000,
    seed: int = 0,
) -> Check:
    """Play legal random actions, run Gymnasium's checker, and find the algorithms that fit.

    What would stop training raises a `CanterError`, and the rest is in the result's `warnings`.
    Play ends after `steps`, or after 20 seconds. The other arguments are as for `train`.
    """
    request = _Request(steps=steps, seed=seed)
    asked, preprocess = preprocess, preprocess or presets.preprocessing("auto", env, env_kwargs)
    with EnvFactory(env, env_kwargs, preprocess) as factory, global_generators(request.seed):
        spec, rule = factory.spec, bounds_rule(bounds, factory.spec)
        vec_env = factory.vec_env(factory.fixed_size or 1)
        play = play_at_random(vec_env, spec, rule, request.steps, request.seed)
        checked = isinstance(factory.instance, gym.Env)
        found = findings(factory.instance, spec, rule) if checked else []
    returns, costs, lengths, terminated = (
        zip(*play.episodes, strict=True) if play.episodes else [()] * 4
    )
    speed = float(1 / np.mean(play.seconds[1:] or play.seconds))  # the first step compiles
    fitting = _fitting(replace(spec, masked=bool(play.legal)), bool(play.costs))
    backend = _backend(factory, rule)
    algo, options = first_choice(
        fitting, is_slow=speed < SLOW and backend == "host", is_sparse=_is_sparse(play)
    )
    if algo in fitting["cost_limit"]:  # half of what random play spends is only a place to start
        options = {
            "cost_limit": float(f"{np.mean(costs or [np.sum(play.costs)]) / 2:.2g}")
        } | options
    given = {"env_kwargs": env_kwargs, "preprocess": asked, "bounds": bounds}
    return Check(
        env=name_of(env),
        observation_space=_shown(spec, "observation_space"),
        action_space=_shown(spec, "action_space"),
        backend=backend,
        steps=len(play.rewards),
        episodes=len(returns),
        terminated=sum(terminated),
        steps_per_second=speed,
        legal_share=float(np.mean(play.legal)) if play.legal else None,
        observations=play.ranges,
        reward=_spread(play.rewards),
        cost=_spread(play.costs),
        returns=_spread(returns),
        costs=_spread(costs if play.costs else ()),
        lengths=_spread(lengths),
        checked=checked,
        warnings=[
            *(f"Gymnasium: {text}" for text in found),
            *_hindrances(play, factory),
            *ignored_features(factory.instance),
        ],
        algorithms=fitting,
        command=command(algo, env, given, options),
    )


def _shown(spec: Spec, name: str) -> str | dict[str, str]:
    def text(own: Spec) -> str:
        with np.printoptions(threshold=12, precision=4, suppress=True):
            return " ".join(str(getattr(own, name)).split())

    members = getattr(spec, "members", None)
    return text(spec) if members is None else {str(a): text(own) for a, own in members.items()}


def _backend(factory: EnvFactory, rule: AnyRule | None) -> str:
    return "host" if factory.jax_env is None or (rule and rule.why_untraceable(1)) else "compiled"


def _spread(values: Any) -> Spread | None:
    return {f.__name__: float(f(values)) for f in (np.min, np.mean, np.max)} if values else None


def _is_sparse(play: Play) -> bool:
    return min(play.rewards) == max(play.rewards) and len({x[0] for x in play.episodes}) < 2


def _hindrances(play: Play, factory: EnvFactory) -> Iterator[str]:
    for name in sorted(play.outside):
        yield f"The {name} passed the limits of its Box."
    for name, (lowest, highest) in play.ranges.items():
        if lowest == highest:
            yield f"The {name} never changed."
    if _is_sparse(play):
        yield (
            f"Every reward was {readable(play.rewards[0])}, "
            "so random play finds nothing to learn from. "
            "Try noise_correlation=0.95, demonstrations or a denser reward."
        )
    if not play.episodes and not factory.time_limit:
        yield "No episode ended, and no time limit is declared. Returns are logged at episode ends."


def _fitting(spec: Spec, with_cost: bool) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {sort: [] for sort in _SORTS}
    for name, algorithm in sorted(REGISTRY.items()):
        needs = algorithm.about.needs
        try:
            check_fit(algorithm(), spec)
        except CanterError:
            continue
        if with_cost or "cost" not in needs:
            found[list(_SORTS)[("cost" in needs) + 2 * ("data" in needs)]].append(name)
    return found
