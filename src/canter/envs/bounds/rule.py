"""Calling a bounds rule, on the host or compiled, and checking what it gives."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree
from canter.core.errors import BoundsError, EnvError, OptionError, suggestion, summary
from canter.core.experience import Bounds, Obs
from canter.core.parts import bounds_width, by_position, to_sorted
from canter.core.spaces import map_leaves
from canter.core.spec import Spec
from canter.envs.actions import ActionMap
from canter.envs.bounds.built_in import RULES
from canter.jaxutil.program_cache import Fingerprint, cached, fingerprint_of_trace
from canter.system.imports import import_attribute

Rule = Callable[[Tree], Any]


def find_rule(bounds: str | Rule) -> Rule:
    """Return a built-in rule by name, `module:function`, or the function itself."""
    if isinstance(bounds, str) and ":" not in bounds:
        if bounds not in RULES:
            raise OptionError(f"There is no bounds rule {bounds!r}. {suggestion(bounds, RULES)}")
        return RULES[bounds]
    rule = import_attribute(bounds) if isinstance(bounds, str) else bounds
    if not callable(rule):
        raise OptionError(
            "bounds must be the name of a rule, or a function from a batch of observations to "
            f"(lower, upper), not {rule!r}."
        )
    return rule


class BoundsRule:
    def __init__(self, rule: Rule, spec: Spec):
        if not spec.action_size:
            raise OptionError(
                f"bounds need continuous actions, but the action space is {spec.action_space}. "
                "Restrict discrete actions with an action mask."
            )
        self._rule, self._spec = rule, spec
        self._actions = ActionMap(spec.action_space)
        self._needs_jax_arrays = False

    def why_untraceable(self, batch: int) -> str | None:
        try:
            self._fingerprint(batch)
        except BoundsError as error:
            return str(error)
        except Exception as error:
            return type(error).__name__
        return None

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        """Identify the traced rule. The result changes when a value that the rule reads does."""
        return (self._fingerprint(1),)

    def _fingerprint(self, batch: int) -> Fingerprint:
        def shape_of(leaf: Any) -> jax.ShapeDtypeStruct:
            dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
            return jax.ShapeDtypeStruct((batch, *leaf.shape), dtype)

        like = Obs(map_leaves(shape_of, self._spec.observation_space))
        is_built_in = self._rule in RULES.values()
        key = ("rule", self._rule, batch, self._spec.cache_key) if is_built_in else None
        return cached(key, lambda: fingerprint_of_trace(self.traced, like))

    def traced(self, obs: Obs) -> Bounds:
        """Call the rule inside a compiled loop, which checks the values itself."""
        given = self._as_bounds(self._rule(obs.value), obs.value, jnp, jnp.float32)
        return self._ignore_padding(self._actions.clip(given), obs, jnp)

    def on_host(self, obs: Obs) -> Bounds:
        # The rule gets a env, since it may well assign into its argument.
        value = jax.tree.map(np.array, obs.value)
        try:
            given = self._call(value)
        except BoundsError:
            raise
        except Exception as error:
            raise BoundsError(
                f"The bounds rule raised {summary(error)}. It was given a batch of "
                f"{_rows(value)}, starting with the observation {_show(obs.value, 0)}."
            ) from error
        bounds = self._actions.clip(self._as_bounds(given, obs.value, np, float))
        bounds = self._ignore_padding(bounds, obs, np)
        check_bounds(obs.value, bounds, self._spec)
        return self._actions.representable(bounds)

    def _ignore_padding(self, bounds: Bounds, obs: Obs, xp: Any) -> Bounds:
        """Nobody acts on padding, so the rule need not make sense there."""
        if obs.alive is None:
            return bounds
        kept = obs.alive[:, None] | (bounds.lower <= bounds.upper)
        pairs = zip(bounds, self._actions.limits, strict=True)
        return Bounds(*(xp.where(kept, own, limit) for own, limit in pairs))

    def _call(self, value: Tree) -> Any:
        """The rule is never compiled here, as that would freeze the values that it reads."""
        if not self._needs_jax_arrays:
            try:
                return self._rule(value)
            except Exception:
                if self.why_untraceable(_rows(value)):
                    raise
                self._needs_jax_arrays = True  # as for `.at[...]`
        return self._rule(jax.tree.map(jnp.asarray, value))

    def _as_bounds(self, given: Any, value: Tree, xp: Any, dtype: Any) -> Bounds:
        space, wanted = self._spec.action_space, (_rows(value), self._spec.action_size)
        allowed = [wanted, (wanted[0], *space.shape)] if isinstance(space, spaces.Box) else [wanted]

        def columns(side: Any, unbounded: float) -> Any:
            if not isinstance(side, Mapping):
                return xp.asarray(side, dtype)
            parts = by_position(
                side, space, lambda x: np.full((wanted[0], bounds_width(x)), unbounded)
            )
            arrays = [xp.asarray(part, dtype) for part in parts]
            return xp.concatenate([x.reshape(len(x), x.size // len(x)) for x in arrays], axis=1)

        try:
            lower, upper = map(columns, given, (-np.inf, np.inf, np.nan))
        except EnvError as error:
            raise BoundsError(f"In what the bounds rule gave, {error}") from None
        except (TypeError, ValueError):
            found = f"a {type(given).__name__} that is not a pair of arrays, or of dicts of them"
        else:
            if lower.shape in allowed and upper.shape in allowed:
                order = self._spec.bounds_order
                return Bounds(*(to_sorted(x.reshape(wanted), order) for x in (lower, upper)))
            found = f"the shapes {lower.shape} and {upper.shape}"
        seen = f" The first observation was {_show(value, 0)}." if xp is np else ""
        raise BoundsError(
            f"The bounds rule must return (lower, upper), each of shape (batch, actions) = "
            f"{wanted}, but it returned {found}.{seen}"
        )


def check_bounds(value: Tree, bounds: Bounds, spec: Spec) -> None:
    ordered = bounds.lower <= bounds.upper
    if ordered.all():
        return
    where = tuple(np.argwhere(~ordered)[0])
    row, dimension, lower, upper = where[:-1], where[-1], bounds.lower[where], bounds.upper[where]
    dimension = dimension if spec.bounds_order is None else spec.bounds_order[dimension]
    fault = "a NaN" if np.isnan([lower, upper]).any() else "crossed bounds"
    raise BoundsError(
        f"The bounds rule gave {fault} in action dimension {dimension}: lower {lower:g}, "
        f"upper {upper:g}, for the observation {_show(value, row)}."
    )


def _rows(value: Tree) -> int:
    return len(jax.tree.leaves(value)[0])


def _show(value: Tree, row: int | tuple) -> str:
    def text(batch: np.ndarray) -> str:
        return np.array2string(batch[row], separator=", ", threshold=40, max_line_width=10**6)

    return str(jax.tree.map(text, value)).replace("'[", "[").replace("]'", "]")
