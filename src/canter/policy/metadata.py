"""The names of what a run was given, as a run folder or a policy stores them."""

import inspect
import warnings
from typing import Any, NamedTuple, Self

from canter.algos.registry import REGISTRY, find
from canter.core.algorithm import Algorithm
from canter.core.errors import OptionError, StorageError
from canter.core.names import is_named, name_of
from canter.system.fingerprints import fingerprint
from canter.system.imports import import_attribute, take_again
from canter.system.keywords import merged, storable


class Metadata(NamedTuple):
    """`env_kwargs` are as the user gave them, until they have been through a file."""

    algo: str
    env: str | None
    env_kwargs: dict[str, Any] | str | None
    bounds: str | None
    preprocess: str | None = None
    max_episode_steps: int | None = None
    env_digest: str | None = None

    @classmethod
    def of(
        cls,
        algo: Algorithm,
        env: Any,
        env_kwargs: dict[str, Any] | None,
        bounds: Any,
        preprocess: str | None,
        max_episode_steps: int | None = None,
        env_digest: str | None = None,
    ) -> Self:
        built_in = REGISTRY.get(algo.about.name) is type(algo)
        return cls(
            algo.about.name if built_in else name_of(type(algo)),
            None if env is None else name_of(env),
            dict(env_kwargs) if env_kwargs else None,
            None if bounds is None else name_of(bounds),
            preprocess,
            max_episode_steps,
            env_digest,
        )

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"env_kwargs": storable(self.env_kwargs)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        metadata = cls._make((cls._field_defaults | stored)[field] for field in cls._fields)
        optional = metadata.env, metadata.bounds, metadata.preprocess
        if not (
            isinstance(metadata.algo, str) and all(isinstance(x, str | None) for x in optional)
        ):
            raise TypeError("algo, env, bounds and preprocess must be text")
        return metadata

    def preprocess_of(self, env: Any) -> str | None:
        """An environment that the user makes is taken as it is."""
        return self.preprocess if isinstance(env, str) else None

    def algorithm(self, given: Any, trust: bool) -> type[Algorithm]:
        return algorithm_class(take_again("algo", self.algo, given, trust))

    def keywords_for(self, env: Any, given: Any) -> Any:
        """The stored keywords go with the stored environment, under those that are `given`."""
        if self._is_own(env):
            return merged("env_kwargs", self.env_kwargs, given)
        if (
            self.env_kwargs
            and given is None
            and is_named(env, self.env)
            and _takes(env, self.env_kwargs)
        ):
            warnings.warn(
                f"This {name_of(env)} is not the one of the training, or reads other values, so it "
                "does not get the stored env_kwargs. If it should, pass them.",
                stacklevel=2,
            )
        return given

    def episode_steps_for(self, env: Any, given: Any) -> Any:
        return self.max_episode_steps if given is None and self._is_own(env) else given

    def _is_own(self, env: Any) -> bool:
        """Lambdas, partials and instances share their names."""
        if env is None or not is_named(env, self.env):
            return False
        if not name_of(env).startswith("<") or isinstance(env, type):
            return True
        fits = not self.env_kwargs or _takes(env, self.env_kwargs)
        return fits and self.env_digest in (None, fingerprint(env))


def _takes(make: Any, keywords: Any) -> bool:
    try:
        inspect.signature(make).bind_partial(**keywords if isinstance(keywords, dict) else {})
    except (TypeError, ValueError):
        return False
    return True


def algorithm_class(algo: Any) -> type[Algorithm]:
    """Find the class from a name, `module:Class`, a class or a typed config."""
    if isinstance(algo, str):
        algo = import_attribute(algo) if ":" in algo else find(algo)
    found = type(algo) if isinstance(algo, Algorithm) else algo
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise OptionError(
            f"algo must be a name from `canter list` or a config such as canter.algos.PPO(), "
            f"not {algo!r}."
        )
    return found


def encoder_class(encoder: Any) -> Any:
    if isinstance(encoder, str) and ":" not in encoder:
        raise OptionError(f"encoder must be a class or module:Class, not {encoder!r}.")
    return import_attribute(encoder) if isinstance(encoder, str) else encoder


def encoder_again(options: dict[str, Any], given: Any, algo: Any, trust: bool) -> Any:
    """Return the encoder of the stored `options`. It may also come in a typed config."""
    given = algo.encoder if given is None and isinstance(algo, Algorithm) else given
    if not isinstance(stored := options.get("encoder"), str | None):
        raise StorageError(f"The stored name of the encoder is {stored!r}, which is not text.")
    if stored is None and given is not None:
        raise OptionError("This was trained with the usual encoder, so it takes no other.")
    return encoder_class(take_again("encoder", stored, given, trust))
