"""The built-in algorithms by name. Exporting one from `canter.algos` registers it."""

from canter import algos
from canter.core.agent import Algorithm
from canter.core.errors import EnvError, OptionError, suggestion
from canter.core.spec import Spec

REGISTRY: dict[str, type[Algorithm]] = {
    getattr(algos, name).about.name: getattr(algos, name) for name in algos.__all__
}


def aliases(algorithm: type[Algorithm]) -> list[str]:
    """Its other names. DI-engine's registry has each name with `_command` after it."""
    about = algorithm.about
    return [*about.aliases, *(f"{name}_command" for name in (about.name, *about.aliases))]


def find(name: str) -> type[Algorithm]:
    for own_name, algorithm in REGISTRY.items():
        if name.lower() in (own_name, *aliases(algorithm)):
            return algorithm
    raise OptionError(f"There is no algorithm {name!r}. {suggestion(name, REGISTRY)}")


def check_fit(algorithm: Algorithm, spec: Spec) -> None:
    """Refuse an environment that the algorithm cannot serve, and name those that can."""
    kind = spec.action_kind
    if kind not in algorithm.about.actions:
        fitting = [name for name, other in REGISTRY.items() if kind in other.about.actions]
        advice = f"These do: {', '.join(fitting)}." if fitting else "No built-in algorithm does."
        raise EnvError(
            f"{algorithm.about.name} does not take {kind.replace('_', '-')} actions such as "
            f"{spec.action_space}. {advice}"
        )
    algorithm.check(spec)
