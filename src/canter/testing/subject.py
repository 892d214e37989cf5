"""An algorithm under test: what it can do, and how to train it in a moment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

import canter
from canter.core.algorithm import Algorithm, Online
from canter.core.schedule import Schedule
from canter.jaxutil.named_arrays import arrays_by_name
from canter.system.files import read_arrays
from canter.testing.jax_tasks import crew_of
from canter.testing.logs import play

Arrays = dict[str, np.ndarray]

# Sizes at which a run takes a moment. Each algorithm takes those that it has.
SMALL: dict[str, Any] = {
    "n_envs": 2,
    "net_arch": (16,),
    "batch_size": 32,
    "n_steps": 16,
    "n_epochs": 2,
    "train_freq": 2,
    "buffer_size": 256,
    "learning_starts": 40,
    "target_update_interval": 20,
    "n_action_samples": 3,
    "n_candidates": 16,
    "n_critics": 2,
    "cost_window": 20,
    "pretrain_steps": 4,
    "aux_every": 2,
    "aux_epochs": 1,
    "value_buffer_size": 256,
    "embedding_size": 8,
    "imagined_steps": 2,
    "n_models": 2,
    "diffusion_steps": 3,
    "discriminator_steps": 2,
}
SMALL_IN_FAMILY: dict[str, dict[str, Any]] = {
    "recurrent": {"sequence_length": 4, "burn_in": 2, "attention_span": 2, "batch_size": 8},
    "replayed policy": {"sequence_length": 4},
    "model": {"sequence_length": 4, "recurrent_size": 16, "n_codes": 4, "n_classes": 4},
    "offline": {"sequence_length": 4, "n_layers": 1},
    "multi-agent": {"thought_size": 8, "mixer_width": 8},
}


@dataclass(frozen=True, eq=False)
class Subject:
    algorithm: type[Algorithm]
    small: dict[str, Any] = field(default_factory=dict)
    precise: dict[str, Any] = field(default_factory=dict)

    def needs(self, what: str) -> bool:
        return what in self.algorithm.about.needs

    def has(self, feature: str) -> bool:
        """Tell whether it has a kind of action, an option, or one of the features below."""
        algorithm, kinds = self.algorithm, set(self.algorithm.about.actions)
        return {
            "masks": bool(kinds - {"continuous"}),
            "bounds": bool(kinds & {"continuous", "hybrid"}),
            "images": algorithm.about.images,
            "spaces": not self.needs("text"),
            "collecting": issubclass(algorithm, Online),
            "value": algorithm.learns_reward and algorithm.value is not Algorithm.value,
            "cost_value": self.needs("cost") and algorithm.cost_value is not Algorithm.cost_value,
        }.get(feature, feature in kinds or feature in algorithm.model_fields)

    @property
    def usual_actions(self) -> str:
        return self.algorithm.about.actions[0] if self.has("spaces") else "picks"

    def actions_with(self, kind: str) -> str:
        """This kind of action, or else another that holds it."""
        if not self.has("spaces"):
            return "picks"
        return kind if self.has(kind) else "hybrid"

    def those_of(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the options that it has. Where it takes no schedule, a schedule's start."""
        fields = self.algorithm.model_fields

        def taken(name: str, value: Any) -> Any:
            scheduled = fields[name].annotation is Schedule
            return value["start"] if isinstance(value, dict) and not scheduled else value

        return {name: taken(name, value) for name, value in options.items() if name in fields}

    def as_needed(self, env: Any, **keywords: Any) -> Any:
        """Give an algorithm of teams a crew, in which each agent plays its own copy of `env`."""
        return crew_of(env, **keywords) if self.needs("agents") else env

    @property
    def small_options(self) -> dict[str, Any]:
        small = SMALL | SMALL_IN_FAMILY.get(self.algorithm.about.family, {})
        if self.needs("text"):  # its batch is its rollout
            small["batch_size"] = SMALL["n_steps"]
        return self.those_of(small) | self.small

    def keywords(self, env: Any, **options: Any) -> dict[str, Any]:
        """Add random play as the data, a loose cost limit, and a crew, if it needs them."""
        if self.needs("data") and "data" not in options:
            options["data"] = play(env, bounds=options.get("bounds"))
        if self.needs("cost"):
            options.setdefault("cost_limit", 100)
        short = {"env": self.as_needed(env), "steps": 192, "eval_every": 0, "preset": "none"}
        return self.small_options | short | options

    def train(self, env: Any, **options: Any) -> canter.Run:
        options.setdefault("progress", False)
        return canter.train(self.algorithm, **self.keywords(env, **options))

    def load(self, folder: Path, **keywords: Any) -> canter.Policy:
        return canter.load(folder, algo=self.algorithm, **keywords)

    def resume(self, folder: Path, **keywords: Any) -> canter.Run:
        return canter.resume(folder, algo=self.algorithm, progress=False, **keywords)


def solo(policy: Any) -> Any:
    """Wrap a crew's policy as one agent's: all are shown the same, and the first one answers."""
    if not isinstance(policy.action_space, dict):
        return policy

    def for_all(x: Any) -> Any:
        return None if x is None else dict.fromkeys(policy.action_space, x)

    def act(obs: Any, mask: Any = None, **how: Any) -> Any:
        return policy.act(for_all(obs), mask=for_all(mask), **how)["first"]

    return SimpleNamespace(
        reset=policy.reset,
        act=act,
        value=lambda obs: policy.value(for_all(obs)),
        cost_value=lambda obs: policy.cost_value(for_all(obs)),
    )


def stop_at(step: int) -> Callable[..., bool]:
    return lambda row, run: row["step"] < step


def weights(policy: canter.Policy) -> Arrays:
    return jax.tree.map(np.asarray, arrays_by_name(policy.batched.weights))


def checkpoint_of(folder: Path) -> Arrays:
    return read_arrays(folder / "checkpoint.safetensors", "checkpoint")


def same_arrays(first: Arrays, second: Arrays) -> bool:
    assert first.keys() == second.keys()
    return all(np.array_equal(first[name], second[name]) for name in first)
