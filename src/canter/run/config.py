"""A run's resolved options: from defaults, a preset and what the user gave, and as config.json."""

from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import Any, Self

from canter.algos.registry import REGISTRY
from canter.core.agent import Algorithm
from canter.core.errors import OptionError
from canter.core.names import import_attribute
from canter.core.options import Count, Natural, Options, Whole, refuse_unknown
from canter.envs.source import Source
from canter.run import presets
from canter.run.origin import Origin, algorithm_class
from canter.run.storage import FORMAT


class Settings(Options):
    """The options that belong to a run and not to its algorithm."""

    steps: Natural = 100_000
    """Environment steps, summed over the copies. A run ends with the iteration that passes it."""
    seed: Whole = 0
    """The source of all randomness."""
    workers: Count = 0
    """Processes that share the copies of a Python environment; 0 steps them in this one."""
    eval_every: Whole | None = None
    """Steps between evaluations, or 0 for none. None is a tenth of the run, at least 2,000."""
    eval_episodes: Natural = 10
    """Episodes in each evaluation."""
    max_episode_steps: Natural | None = None
    """Where evaluation cuts an episode. None is the environment's own limit, or else 10,000."""
    log_every: Natural | None = None
    """Steps between rows of metrics. None is a hundredth of the run, at most about 10,000."""
    checkpoint_every: Whole | None = None
    """Steps between checkpoints, or 0 for only the first and last. None is about each minute."""

    def settled(self, steps_per_iteration: int, can_evaluate: bool) -> Self:
        if self.eval_every and not can_evaluate:
            raise OptionError(
                "eval_every needs an eval_env, because the one environment given is busy training."
            )
        eval_every = max(self.steps // 10, 2000) if can_evaluate else 0
        log_every = min(max(self.steps // 100, 1), max(10_000, 10 * steps_per_iteration))
        return self.model_copy(
            update={
                "eval_every": eval_every if self.eval_every is None else self.eval_every,
                "log_every": self.log_every or log_every,
            }
        )


@dataclass(frozen=True)
class Config:
    algo: Algorithm
    settings: Settings
    origin: Origin
    eval_env: str | None
    init: str | None
    preset: str
    backend: str

    def to_json(self) -> dict[str, Any]:
        """Flat, with `train`'s keywords as keys."""
        libraries = ("canter", "jax", "equinox", "optax", "gymnasium", "numpy")
        return {
            "format": FORMAT,
            "versions": {"python": python_version()} | {name: version(name) for name in libraries},
            **self.origin._asdict(),
            "eval_env": self.eval_env,
            "init": self.init,
            "preset": self.preset,
            "backend": self.backend,
            **self.settings.model_dump(mode="json"),
            **self.algo.model_dump(mode="json"),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], algorithm: type[Algorithm]) -> Self:
        own = {name: stored[name] for name in ("eval_env", "init", "preset", "backend")}
        rest = {
            k: v
            for k, v in stored.items()
            if k not in {*own, *Origin._fields, "format", "versions"}
        }
        options, settings = _split(rest)
        return cls(algorithm(**options), Settings(**settings), Origin.from_json(stored), **own)


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the algorithm, and those of the run."""
    settings = {name: value for name, value in options.items() if name in Settings.model_fields}
    return {name: value for name, value in options.items() if name not in settings}, settings


def given_options(algo: Any, options: dict[str, Any]) -> tuple[type[Algorithm], dict[str, Any]]:
    """The algorithm, and all that the user set: in a typed config, and then as keywords."""
    algo = import_attribute(algo) if isinstance(algo, str) and ":" in algo else algo
    algorithm = algorithm_class(algo)
    known = [*algorithm.model_fields, *Settings.model_fields]
    refuse_unknown(options, known, algorithm.about.name)
    if isinstance(algo, Algorithm):
        options = {name: getattr(algo, name) for name in algo.model_fields_set} | options
    return algorithm, options


def resolve(
    algorithm: type[Algorithm], given: dict[str, Any], source: Source, preset: str, *, bounded: bool
) -> tuple[Algorithm, Settings, str]:
    """The options in force, and the name of the preset that they started from."""
    name = algorithm.about.name if REGISTRY.get(algorithm.about.name) is algorithm else None
    preset, start = presets.choose(preset, name, source.id, bounded=bounded)
    if source.fixed_size is not None:
        start["n_envs"] = source.fixed_size
    elif given.get("train_freq") == "episode":
        start["n_envs"] = 1
    options, settings = _split(start | given)
    algo = algorithm(**options)
    check_copies(algo, source)
    return algo, Settings(**settings), preset


def check_copies(algo: Algorithm, source: Source) -> None:
    if source.fixed_size not in (None, algo.n_envs):
        raise OptionError(
            f"n_envs is {algo.n_envs}, but the environment given has {source.fixed_size}. For any "
            "number of copies, pass an id, or a class or function that makes one environment."
        )
