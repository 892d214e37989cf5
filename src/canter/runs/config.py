"""A run's resolved options: from defaults, a preset and what the user gave, and as config.json."""

from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from canter.algos.registry import REGISTRY
from canter.core.algorithm import Algorithm, Online
from canter.core.errors import OptionError
from canter.core.options import (
    Count,
    Natural,
    Options,
    Positive,
    Share,
    Size,
    Whole,
    refuse_unknown,
)
from canter.envs.factory import EnvFactory
from canter.policy.metadata import Metadata, algorithm_class, encoder_class
from canter.runs import presets
from canter.runs.migration import OLD_PRESET, format_1
from canter.system.files import FORMAT
from canter.system.imports import import_attribute
from canter.system.keywords import storable

USUAL_VALIDATION = 0.1
_NAMES = "eval_env", "data", "data_kwargs", "init", "preset", "backend"


class Settings(Options):
    """This holds the options that belong to a run and not to its algorithm."""

    steps: Natural = 100_000
    """Environment steps over all envs, up to a whole iteration. Offline, gradient steps."""
    seed: Whole = 0
    """The source of all randomness."""
    workers: Count = 0
    """Processes that share the copies of a Python environment; 0 steps them in this one."""
    worker_timeout: Positive | None = 600.0
    """Seconds after which a silent worker or collector counts as hung, or None to wait for ever."""
    collectors: Count = 0
    """Processes on Ray that share the envs and act for themselves; 0 acts in this one."""
    collector_steps: Size = 32
    """Steps of each env that an asynchronous collector takes before it gets new weights."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """What to compute on; "auto" is a GPU if JAX finds one."""
    world_size: Size = 1
    """Devices that share each batch."""
    eval_every: Whole | None = None
    """Steps between evaluations, or 0 for none. None is a tenth of the run, at least 2,000."""
    eval_episodes: Natural = 10
    """Episodes in each evaluation."""
    max_episode_steps: Natural | None = None
    """Where evaluation cuts an episode. None is the environment's own limit, or else 10,000."""
    validation: Annotated[Share, Field(lt=1)] | None = None
    """Offline: the share of the data that is held out.

    None is 0.1 if there is not an environment.
    """
    log_every: Natural | None = None
    """Steps between rows of metrics. None is a hundredth of the run, at most about 10,000."""
    checkpoint_every: Whole | None = None
    """Steps between checkpoints, or 0 for only the first and last. None is about each minute."""
    debug: bool = False
    """Run without compiling, and far more slowly, so that breakpoints and print work."""

    def with_defaults(
        self, algo: Algorithm, factory: EnvFactory | None, has_eval_env: bool
    ) -> Self:
        validation, can_evaluate = self.validation, True
        if self.debug and (self.workers or self.collectors or self.world_size > 1):
            raise OptionError(
                "debug runs all in this process and on one device. Leave out workers, collectors "
                "and world_size."
            )
        if isinstance(algo, Online):
            can_evaluate = has_eval_env or (factory is not None and factory.can_copy)
            if validation:
                raise OptionError(
                    f"validation holds out data for an offline algorithm, unlike {algo.about.name}."
                )
        elif self.workers or self.collectors:
            unused = "workers" if self.workers else "collectors"
            raise OptionError(f"{algo.about.name} collects nothing, so it has no use for {unused}.")
        elif validation is None:
            validation = USUAL_VALIDATION if factory is None else 0.0
        if self.eval_every and not can_evaluate:
            raise OptionError(
                "eval_every needs an eval_env, because the one environment given is busy training."
            )
        eval_every = max(self.steps // 10, 2000) if can_evaluate else 0
        log_every = min(max(self.steps // 100, 1), max(10_000, 10 * algo.steps_per_iteration))
        return self.model_copy(
            update={
                "eval_every": eval_every if self.eval_every is None else self.eval_every,
                "log_every": self.log_every or log_every,
                "validation": validation,
            }
        )


@dataclass(frozen=True)
class Config:
    algo: Algorithm
    settings: Settings
    metadata: Metadata
    eval_env: str | None
    data: str | None
    data_kwargs: dict[str, Any] | str | None
    init: str | None
    preset: str
    backend: str
    digests: dict[str, str]  # of what a name does not identify, by `train`'s keyword
    changes: list[dict[str, Any]]  # of the task, each made in resuming at some step

    def to_json(self) -> dict[str, Any]:
        """Return a flat dict, with `train`'s keywords as keys."""
        libraries = ("canter", "jax", "equinox", "optax", "gymnasium", "numpy")
        return {
            "format": FORMAT,
            "versions": {"python": python_version()} | {name: version(name) for name in libraries},
            **{name: x for name, x in self.metadata.to_json().items() if name != "env_digest"},
            **{name: getattr(self, name) for name in _NAMES},
            "data_kwargs": storable(self.data_kwargs),
            "digests": self.digests,
            "changes": self.changes,
            **self.settings.model_dump(mode="json"),
            **self.algo.model_dump(mode="json"),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], algorithm: type[Algorithm], encoder: Any) -> Self:
        own = {name: stored[name] for name in _NAMES}
        own |= {"digests": dict(stored.get("digests", {})), "changes": [*stored.get("changes", ())]}
        others = {*own, *Metadata._fields, "format", "versions"} - Settings.model_fields.keys()
        rest = {name: value for name, value in stored.items() if name not in others}
        options, settings = _split(rest | ({} if encoder is None else {"encoder": encoder}))
        if stored["format"] == 1:
            options = format_1.upgraded_options(stored["algo"], options, algorithm.model_fields)
        return cls(algorithm(**options), Settings(**settings), Metadata.from_json(stored), **own)


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the options into those of the algorithm and those of the run."""
    settings = {name: value for name, value in options.items() if name in Settings.model_fields}
    return {name: value for name, value in options.items() if name not in settings}, settings


def given_options(algo: Any, options: dict[str, Any]) -> tuple[type[Algorithm], dict[str, Any]]:
    """Return the algorithm, and all that the user set: in a typed config, and then as keywords."""
    algo = import_attribute(algo) if isinstance(algo, str) and ":" in algo else algo
    algorithm = algorithm_class(algo)
    idle = {name: algorithm.model_fields[name].default for name in algorithm.idle_options()}
    options = {k: v for k, v in options.items() if k not in idle or v != idle[k]}  # as in a config
    known = [name for name in algorithm.model_fields if name not in idle]
    refuse_unknown(options, [*known, *Settings.model_fields], algorithm.about.name)
    if isinstance(options.get("encoder"), str):
        options = options | {"encoder": encoder_class(options["encoder"])}
    if isinstance(algo, Algorithm):
        options = {name: getattr(algo, name) for name in algo.model_fields_set} | options
    return algorithm, options


def resolve(
    algorithm: type[Algorithm],
    given: dict[str, Any],
    factory: EnvFactory | None,
    preset: str,
    *,
    bounded: bool,
) -> tuple[Algorithm, Settings, str]:
    """Return the options in force, and the name of the preset that they started from."""
    name = algorithm.about.name if REGISTRY.get(algorithm.about.name) is algorithm else None
    is_old, preset = str(preset).startswith(OLD_PRESET), str(preset).removeprefix(OLD_PRESET)
    files = format_1.old_presets if is_old else presets.shipped
    if factory is not None and factory.preprocess == "atari" and preset in ("auto", "atari"):
        known = algorithm.model_fields | Settings.model_fields
        preset, start = "atari", presets.for_atari(name, known, files)
    else:
        env_id = factory.id if factory else None
        preset, start = presets.choose(preset, name, env_id, bounded=bounded, files=files)
    if factory is not None and issubclass(algorithm, Online):
        if factory.fixed_size is not None:
            start["n_envs"] = factory.fixed_size
        elif given.get("train_freq") == "episode":
            start["n_envs"] = 1
    options, settings = _split(start | given)
    if is_old:
        options = format_1.old_defaults(name, algorithm) | options
        options = format_1.upgraded_options(name or "", options, algorithm.model_fields)
    elif preset == "none" and factory is not None:
        options = algorithm.defaults_for(Settings(**settings).steps, factory.spec) | options
    return algorithm(**options), Settings(**settings), preset
