"""Sorting runs into tasks and settings, scoring those, and saying what makes that unfair."""

import itertools
import json
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from canter.reports.bootstrap import Estimate, Statistic, estimate, interquartile_mean
from canter.reports.finding import StoredRun
from canter.reports.page import as_text

# These do not tell one setting from another.
_BOOKKEEPING = {
    *("format", "versions", "seed", "debug", "device", "world_size", "workers", "worker_timeout"),
    *("log_every", "eval_every", "checkpoint_every"),
}
_TASK = "env", "env_kwargs", "preprocess", "eval_env"
MOST_IN_A_NAME = 3  # options
FEW_SEEDS = 5
LAST_ROWS = 5  # of training, which stand for a last policy that was not evaluated


@dataclass(frozen=True)
class Setting:
    """This holds the runs that differ only in their seeds."""

    letter: str
    name: str
    runs: list[StoredRun]

    @property
    def config(self) -> dict[str, Any]:
        return self.runs[0].config

    def metric(self, what: str) -> str:
        """Name the metric of evaluations, unless a run has only the episodes of training."""
        measured = [run.curves for run in self.runs if f"train/{what}" in run.curves]
        return f"{'eval' if all(f'eval/{what}' in x for x in measured) else 'train'}/{what}"

    def curves(self, metric: str) -> list[np.ndarray]:
        return [run.curves[metric] for run in self.runs if metric in run.curves]

    def finals(self, what: str) -> np.ndarray:
        metric = self.metric(what)
        rows = 1 if metric.startswith("eval") else LAST_ROWS
        return np.array([values[-rows:].mean() for _, values in self.curves(metric)])

    @cached_property
    def score(self) -> Estimate | None:
        return self._over_seeds(interquartile_mean, "return")

    @cached_property
    def cost(self) -> Estimate | None:
        """Return the plain mean, since that is what a limit bounds."""
        return self._over_seeds(np.mean, "cost")

    @property
    def seeds_within_limit(self) -> int | None:
        limit, costs = self.config["cost_limit"], self.finals("cost")
        return None if limit is None or not len(costs) else int((costs <= limit).sum())

    def _over_seeds(self, statistic: Statistic, what: str) -> Estimate | None:
        finals = self.finals(what)
        return estimate(statistic, finals) if len(finals) else None


@dataclass(frozen=True)
class Comparison:
    """This holds the settings that were tried on one task."""

    task: str
    settings: list[Setting]

    @property
    def differing(self) -> list[str]:
        return _differing([setting.config for setting in self.settings])

    def flags(self) -> Iterator[str]:
        def letters(test: Callable[[Setting], Any]) -> str:
            return ", ".join(setting.letter for setting in self.settings if test(setting))

        tuned = letters(lambda s: s.config["preset"] != "none")
        untuned = letters(lambda s: s.config["preset"] == "none")
        if tuned and untuned:
            yield (
                f"This compares tuned with untuned runs: {tuned} started from a tuned preset, and "
                f"{untuned} did not. The difference may lie in the tuning."
            )
        offline = letters(lambda s: "n_envs" not in s.config)
        if offline and letters(lambda s: "n_envs" in s.config):
            yield f"The steps of {offline} are gradient steps, and the others' environment steps."
        elif len({setting.config["steps"] for setting in self.settings}) > 1:
            yield "The settings were given different numbers of steps."
        if found := letters(lambda s: any(run.steps < s.config["steps"] for run in s.runs)):
            yield f"Runs of {found} are short of their planned steps, and count as they stand."
        if found := letters(lambda s: s.config.get("changes")):
            yield f"The task of {found} was changed in resuming, so its curves span two tasks."
        if found := letters(lambda s: s.metric("return").startswith("train")):
            yield f"The returns of {found} are from training, which explores, and not evaluations."
        if found := letters(lambda s: len({r.config["seed"] for r in s.runs}) < len(s.runs)):
            yield f"A seed appears twice in {found}, so those runs are not independent."
        if found := letters(lambda s: 1 < len(s.finals("return")) < FEW_SEEDS):
            yield f"With fewer than {FEW_SEEDS} seeds, the intervals of {found} are too narrow."


def comparisons(runs: list[StoredRun]) -> list[Comparison]:
    def task(run: StoredRun) -> Any:
        return _title(run.config), run.config["env"] or run.config["data"], _digests(run.config)

    def options(run: StoredRun) -> Any:
        return {
            k: v for k, v in run.config.items() if k not in _BOOKKEEPING and v not in (None, [])
        }

    found = []
    for alike in _grouped(runs, task):
        groups = sorted(_grouped(alike, options), key=lambda group: group[0].config["algo"])
        configs = [group[0].config for group in groups]
        settings = [
            Setting(letter, _name(group[0].config, configs), group)
            for letter, group in zip(_letters(), groups, strict=False)
        ]
        title = _title(configs[0])
        is_shared = any(_title(run.config) == title and task(run) != task(alike[0]) for run in runs)
        marks = f" ({' '.join(_digests(configs[0])) or configs[0]['data']})" if is_shared else ""
        found.append(Comparison(title + marks, settings))
    return sorted(found, key=lambda comparison: comparison.task)


def _grouped(runs: Iterable[StoredRun], key: Callable[[StoredRun], Any]) -> list[list[StoredRun]]:
    groups: dict[str, list[StoredRun]] = {}
    for run in runs:
        groups.setdefault(json.dumps(key(run), sort_keys=True), []).append(run)
    return list(groups.values())


def _letters() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_uppercase, repeat=length))


def _differing(configs: list[dict[str, Any]]) -> list[str]:
    """Name the options that differ among the settings that have them."""
    names = dict.fromkeys(name for config in configs for name in config if name not in _BOOKKEEPING)
    return [name for name in names if len({as_text(c[name]) for c in configs if name in c}) > 1]


def _name(config: dict[str, Any], all_configs: list[dict[str, Any]]) -> str:
    names = _differing([other for other in all_configs if other["algo"] == config["algo"]])
    shown = [f"{name}={as_text(config.get(name))}" for name in names[:MOST_IN_A_NAME]]
    return " ".join([config["algo"], *shown, *["…"] * (len(names) > MOST_IN_A_NAME)])


def _digests(config: dict[str, Any]) -> list[str]:
    names = "env" if config["env"] else "data", "eval_env"
    return [config[key] for name in names if (key := f"{name} digest") in config]


def _title(config: dict[str, Any]) -> str:
    more = [f"{key}={as_text(config[key])}" for key in _TASK[1:] if config.get(key)]
    return " ".join([config["env"] or Path(config["data"] or "").name, *more])
