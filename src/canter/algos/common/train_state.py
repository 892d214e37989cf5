"""The training state of a model whose parts each have their own loss and optimiser."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import optax
from jaxtyping import Array, Float

from canter.nets.adam import Adam


class TrainState(NamedTuple):
    """The model is a named tuple of parts, and the two dicts go by the names of those parts."""

    model: Any
    targets: dict[str, Any]
    optimizers: dict[str, Adam]
    multiplier: Any = None  # the Lagrange multiplier of a constraint, if there is one

    @classmethod
    def of(cls, model: Any, with_targets: tuple[str, ...] = (), multiplier: Any = None) -> Self:
        parts = {name: part for name, part in model._asdict().items() if jax.tree.leaves(part)}
        targets = {name: part for name, part in parts.items() if name in with_targets}
        return cls(model, targets, {name: Adam.of(p) for name, p in parts.items()}, multiplier)

    @property
    def target(self) -> Any:
        """Return the model with its target networks in the place of the online ones."""
        return self.model._replace(**self.targets)

    def with_parts(self, **parts: Any) -> Self:
        return self._replace(model=self.model._replace(**parts))

    def gradient_step(
        self, loss: Callable[[Any], tuple[Array, Any]], learning_rate: Any, *parts: str, **adam: Any
    ) -> tuple[Self, Float[Array, ""], Any]:
        """Take one Adam step of `parts` on `loss(model)`, and return both its values as well."""
        current = {name: getattr(self.model, name) for name in parts}
        (value, more), grads = jax.value_and_grad(
            lambda free: loss(self.model._replace(**free)), has_aux=True
        )(current)
        moved, optimizers = {}, dict(self.optimizers)
        for name in parts:
            moved[name], optimizers[name] = optimizers[name].step(
                current[name], grads[name], learning_rate, **adam
            )
        return self.with_parts(**moved)._replace(optimizers=optimizers), value, more

    def polyak_update(self, tau: float) -> Self:
        """Move each target network `tau` of the way to its online network."""
        current = {name: getattr(self.model, name) for name in self.targets}
        return self._replace(targets=optax.incremental_update(current, self.targets, tau))
