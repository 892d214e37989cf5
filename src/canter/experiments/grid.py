"""From what a sweep was given to its runs, with all that can be refused before any of them."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from canter.algos.registry import REGISTRY, check_fit
from canter.core.algorithm import Algorithm, Online
from canter.core.credentials import is_credential, redacted
from canter.core.errors import CanterError, OptionError
from canter.core.names import name_of
from canter.engine.builders.base import check_backend_name
from canter.engine.builders.online import settle_backend
from canter.policy.metadata import algorithm_class
from canter.runs import limits
from canter.runs.config import Settings
from canter.system.fingerprints import fingerprint
from canter.training.inputs import digests_of, open_data
from canter.training.plan import Plan, plan_new_run

MOST_RUNS = 10_000
LONGEST_NAME = 120
ENV_KEYWORD = "env_kwargs."


class Setting(NamedTuple):
    """This is an algorithm and one value of each option in the grid."""

    algo: str
    options: dict[str, Any]
    keywords: dict[str, Any]  # of `train`, but for the seed

    def name(self, seed: int) -> str:
        """Name the run's folder. Where it cannot say all, a digest keeps it apart from others."""
        parts = [
            self.algo,
            *(f"{key}={as_text(self.options[key])}" for key in sorted(self.options)),
        ]
        exact = "-".join(parts)
        safe = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", exact)[:LONGEST_NAME].lstrip(".-")
        return f"{safe if safe == exact else f'{safe}-{digest(exact)}'}-seed{seed}"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(to_plain(value), separators=(",", ":"))


def to_plain(value: Any) -> Any:
    """Describe a value in the terms of JSON, with code by its name."""

    def other(x: Any) -> Any:
        if isinstance(x, np.generic | np.ndarray):
            return x.tolist()
        if hasattr(x, "model_dump"):
            return x.model_dump(mode="json", exclude_unset=True)
        return str(x) if hasattr(x, "__fspath__") else name_of(x)

    return json.loads(json.dumps(redacted(value), default=other, skipkeys=True))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(to_plain(value), sort_keys=True).encode()).hexdigest()[:8]


def label(algo: Any) -> str:
    kind = algorithm_class(algo)
    name = kind.about.name if REGISTRY.get(kind.about.name) is kind else kind.__name__
    chosen = to_plain(algo) if isinstance(algo, Algorithm) else {}
    return "-".join([name, *(f"{key}={as_text(value)}" for key, value in chosen.items())])


def read_seeds(seeds: Any) -> list[int]:
    """Read whole numbers, or text such as "0,1,2" or "0-9"."""
    if isinstance(seeds, str):
        found = [
            re.fullmatch(r"(\d{1,30})(?:\s*-\s*(\d{1,30}))?", p.strip()) for p in seeds.split(",")
        ]
        spans = [range(int(m[1]), int(m[2] or m[1]) + 1) for m in found if m]
        if len(spans) < len(found) or not all(spans):
            raise OptionError(f"Write seeds as 0,1,2 or 0-9, not {seeds!r}.")
        seeds = itertools.chain(*spans)
    given = itertools.islice(seeds, MOST_RUNS + 1) if isinstance(seeds, Iterable) else [seeds]
    return _distinct("seeds", [Settings(seed=seed).seed for seed in given])


def settings_of(algos: Any, grid: Any, shared: dict[str, Any], seeds: int) -> list[Setting]:
    if isinstance(algos, str):
        algos = [name.strip() for name in algos.split(",")]
    algos = list(algos) if isinstance(algos, list | tuple) else [algos]
    labels = _distinct("algos", [label(algo) for algo in algos])
    if not isinstance(grid, dict | None):
        raise OptionError(f'grid must be a dict, such as {{"gamma": [0.9, 0.99]}}, not {grid!r}.')
    grid = {key: _values(key, values) for key, values in (grid or {}).items()}
    check_keywords(shared, grid)
    if len(algos) * seeds * math.prod(map(len, grid.values())) > MOST_RUNS:
        raise OptionError(f"A sweep has at most {MOST_RUNS:,} runs. Split this one.")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [
        Setting(name, point, merged(shared, point) | {"algo": algo})
        for name, algo in zip(labels, algos, strict=True)
        for point in points
    ]


def check_keywords(shared: dict[str, Any], varied: Iterable[str]) -> None:
    if "seed" in shared or "seed" in varied:
        raise OptionError("Here, give seeds (or --seeds) in place of seed.")
    for key in varied:
        if key.startswith(ENV_KEYWORD) and is_credential(key, "text"):
            raise OptionError(
                f"{key} is a credential, which cannot be varied: it would be shown. "
                "If it is none, rename it."
            )
        if key == "algo":
            raise OptionError(
                "algo is not an option. A sweep takes a list of algorithms, as ppo,dqn."
            )
        if shared.get(key) is not None:
            raise OptionError(f"{key} is both set and varied. Choose one.")


def merged(shared: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
    keywords = dict(shared)
    for key, value in point.items():
        if key.startswith(ENV_KEYWORD):
            before = keywords.get("env_kwargs") or {}
            keywords["env_kwargs"] = before | {key.removeprefix(ENV_KEYWORD): value}
        else:
            keywords[key] = value
    return keywords


class Checker:
    """It refuses what `train` would, as far as that needs no tracing."""

    def __init__(self) -> None:
        self._opened: set[str] = set()
        self.digests: dict[str, str] = {}  # of the inputs that were seen, by keyword and name

    def __call__(self, keywords: dict[str, Any], whose: str = "") -> tuple[Plan, bool]:
        """Return the plan of such runs, and whether they can be batched."""
        try:
            with ExitStack() as stack:
                plan = plan_new_run(stack, **keywords)
                self._note(keywords, plan.config.digests)
                return plan, self._is_batchable(keywords, plan)
        except CanterError as error:
            raise type(error)(f"{whose}{error}") from error.__cause__

    def _note(self, keywords: dict[str, Any], digests: dict[str, str]) -> None:
        for name, value in (keywords.get("env_kwargs") or {}).items():
            if as_text(value).strip('"').startswith("<"):
                self.digests.setdefault(f"{ENV_KEYWORD}{name}", fingerprint({name: value}))
        for keyword, found in digests.items():
            self.digests.setdefault(f"{keyword} {as_text(keywords.get(keyword))}", found)

    def _is_batchable(self, keywords: dict[str, Any], plan: Plan) -> bool:
        config, factory = plan.config, plan.factory
        algo, settings = config.algo, config.settings
        limits.check_given(algo)
        check_backend_name(config.backend)
        if (data := digest([plan.data, config.data_kwargs])) not in self._opened:
            dataset = open_data(plan.data, config.data_kwargs)
            self._note(keywords, digests_of({}, dataset, None))
            self._opened.add(data)
        if factory is None:
            return False
        if not isinstance(algo, Online):
            check_fit(algo, factory.spec)
            return False
        backend = settle_backend(algo, settings, factory, plan.bounds, config.backend)[1]
        return backend == "compiled" and settings.world_size == 1 and not settings.debug


def _values(key: Any, values: Any) -> list[Any]:
    if (
        not isinstance(key, str)
        or isinstance(values, str)
        or not isinstance(values, Sequence | np.ndarray)
    ):
        raise OptionError(f"The grid needs a list of values for {key}, not {values!r}.")
    values = [x.item() if isinstance(x, np.generic) else x for x in values[: MOST_RUNS + 1]]
    _distinct(f"The grid's {key}", [as_text(value) for value in values])
    return values


def _distinct(what: str, values: list[Any]) -> list[Any]:
    if not values:
        raise OptionError(f"{what} is empty.")
    seen: set[Any] = set()
    for value in values:
        if value in seen:
            raise OptionError(f"{what} holds {value} twice.")
        seen.add(value)
    return values
