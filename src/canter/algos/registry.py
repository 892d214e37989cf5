"""The built-in algorithms by name. Exporting one from `canter.algos` registers it."""

from collections.abc import Iterable

from canter import algos
from canter.algos.common.asymmetric import check_keys
from canter.core.algorithm import Algorithm, critic_only_keys, uses_saute
from canter.core.errors import EnvError, OptionError, suggestion
from canter.core.spaces import label, leaves
from canter.core.spec import ActionKind, Spec

REGISTRY: dict[str, type[Algorithm]] = {
    getattr(algos, name).about.name: getattr(algos, name) for name in algos.__all__
}
FAMILIES = (
    "value",
    "recurrent",
    "policy",
    "replayed policy",
    "control",
    "model",
    "offline",
    "safe",
    "multi-agent",
)
# DI-engine lists these among its algorithms. Here `record` does their job, for any policy.
RECORDERS = ("r2d2_collect_traj", "offppo_collect_traj")


def aliases(algorithm: type[Algorithm]) -> list[str]:
    """Its other names. DI-engine's registry has each name with `_command` after it."""
    about = algorithm.about
    return [*about.aliases, *(f"{name}_command" for name in (about.name, *about.aliases))]


def is_recorder(name: str) -> bool:
    return name.lower().removesuffix("_command") in RECORDERS


def find(name: str) -> type[Algorithm]:
    for own_name, algorithm in REGISTRY.items():
        if name.lower() in (own_name, *aliases(algorithm)):
            return algorithm
    if is_recorder(name):
        raise OptionError(
            f"{name} learns nothing: it records what a trained policy does. Use `canter record "
            "RUN --episodes N --out FILE`, or canter.record(policy, env, episodes=N)."
        )
    raise OptionError(f"There is no algorithm {name!r}. {suggestion(name, REGISTRY)}")


def fitting(kind: ActionKind, needs: Iterable[str]) -> list[str]:
    """Return the algorithms that take such actions, and need just these things."""
    abouts = (algorithm.about for algorithm in REGISTRY.values())
    return sorted(a.name for a in abouts if kind in a.actions and set(a.needs) == set(needs))


def _advice(opening: str, others: list[str]) -> str:
    return f"{opening}: {', '.join(others)}." if others else "No built-in algorithm does."


def check_fit(algorithm: Algorithm, spec: Spec) -> None:
    """Refuse spaces that the algorithm cannot serve, and name those of its sort that can."""
    kind, about = spec.action_kind, algorithm.about
    if spec.agent_axis and "agents" not in about.needs:
        raise EnvError(
            f"{about.name} trains one agent, but the environment has a team. "
            f"{_advice('These train teams', fitting(kind, ['agents']))}"
        )
    if "agents" in about.needs and not spec.agent_axis:
        raise EnvError(
            f"{about.name} trains a team, in a PettingZoo parallel environment, but this one has "
            f"one agent. {_advice('These train one', fitting(kind, []))}"
        )
    if spec.agent_axis and uses_saute(algorithm):
        raise OptionError("saute holds one agent to a budget, so it does not apply to a team.")
    if kind not in about.actions:
        raise EnvError(
            f"{about.name} does not take {kind.replace('_', '-')} actions such as "
            f"{spec.action_space}. {_advice('These do', fitting(kind, about.needs))}"
        )
    for path, leaf in leaves(spec.observation_space):
        if algorithm.box_reading.is_image(leaf) and not about.images:
            others = [name for name in fitting(kind, about.needs) if REGISTRY[name].about.images]
            raise EnvError(
                f"{about.name} takes no images, but the {label('observation space', path)} is "
                f'{leaf}. images="none" flattens it. {_advice("These take images", others)}'
            )
    if keys := critic_only_keys(algorithm):
        check_keys(keys, spec.observation_space)
    if algorithm.encoder is not None and getattr(spec, "kinds", None):
        raise OptionError("encoder needs a team whose agents all have one observation space.")
    algorithm.check(spec)
