"""Images in replay, with each frame held once. A step keeps only the numbers of its frames.

A frame is shared only where its pixels are the same, so nothing is lost whatever the environment
does. What the environment declares about stacking only decides how much room there is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Shaped

from canter.core.spaces import channel_axis, is_image, leaves
from canter.core.spec import Spec

# A step adds one frame, and an episode one more. This is room for episodes of 10 steps or longer.
FRAMES_PER_STEP = 1.1

Frames = Shaped[Array, "frames *frame"]
Numbers = Int[Array, "*rows stack"]


@dataclass(frozen=True)
class Layout:
    """This holds where an image is among an observation's arrays, and how it is cut into frames."""

    leaf: int
    stack: int = 1
    axis: int | None = None  # counted from the end; None if the whole image is one frame

    def split(self, images: Array, batch_axes: int) -> Array:
        if self.axis is None:
            return jnp.expand_dims(images, batch_axes)
        return jnp.moveaxis(images, self.axis, batch_axes)

    def gather(self, frames: Frames, numbers: Numbers) -> Array:
        stacks, at = frames.at[numbers].get(mode="promise_in_bounds"), numbers.ndim - 1
        return stacks.squeeze(at) if self.axis is None else jnp.moveaxis(stacks, at, self.axis)


def image_layouts(spec: Spec) -> tuple[Layout, ...]:
    def layout(leaf: int, shape: tuple[int, ...]) -> Layout:
        axis = channel_axis(shape)
        stacked = len(shape) == 3 and shape[axis] == spec.stack_size > 1
        return Layout(leaf, spec.stack_size, axis - 3) if stacked else Layout(leaf)

    parts = enumerate(space for _, space in leaves(spec.observation_space))
    return tuple(layout(leaf, space.shape) for leaf, space in parts if is_image(space))


class FrameRing(NamedTuple):
    """This holds where the next frame goes, and what each env showed last."""

    cursor: Int[Array, ""]
    filled: Int[Array, ""]
    shown: Shaped[Array, "envs stack *frame"]
    numbers: Int[Array, "envs stack"]

    @classmethod
    def empty(cls, shown: Array) -> "FrameRing":
        zero = jnp.zeros((), jnp.int32)
        return cls(zero, zero, jnp.zeros_like(shown), jnp.zeros(shown.shape[:2], jnp.int32))

    def write(
        self, frames: Frames, obs: Array, next_obs: Array
    ) -> tuple["FrameRing", Frames, Int[Array, "time envs two_stacks"]]:
        """Both have the axes `(time, envs, stack, ...)`.

        The newest frame of each step is always new, so none serves for more than a stack's steps.
        """
        stack, room = obs.shape[2], len(frames)
        before = jnp.concatenate([self.shown[None], next_obs[:-1]])
        started = (jnp.arange(len(obs)) > 0) | (self.filled > 0)
        continued = _same(obs, before) & started[:, None, None]
        repeated = jnp.pad(_same(obs[:, :, 1:], obs[:, :, :-1]), ((0, 0), (0, 0), (1, 0)))
        shifted = jnp.pad(_same(next_obs[:, :, :-1], obs[:, :, 1:]), ((0, 0), (0, 0), (0, 1)))
        # A stack is taken over whole or not at all, which keeps its frames in order of age.
        continued = jnp.broadcast_to(continued.all(-1, keepdims=True), continued.shape)
        new = ~jnp.concatenate([continued | repeated, shifted], axis=-1)
        places = (self.cursor + jnp.cumsum(new).reshape(new.shape) - 1) % room

        def number(earlier: Numbers, now: tuple[Array, ...]) -> tuple[Numbers, Numbers]:
            place, continued, repeated, shifted = now
            own: list[Array] = []
            for at in range(stack):
                fresh = jnp.where(repeated[:, at], own[-1], place[:, at]) if own else place[:, at]
                own.append(jnp.where(continued[:, at], earlier[:, at], fresh))
            first = jnp.stack(own, axis=-1)
            second = jnp.where(shifted, jnp.roll(first, -1, axis=-1), place[:, stack:])
            return second, jnp.concatenate([first, second], axis=-1)

        newest, numbers = jax.lax.scan(number, self.numbers, (places, continued, repeated, shifted))
        both = jnp.concatenate([obs, next_obs], axis=2).reshape(-1, *frames.shape[1:])
        frames = frames.at[jnp.where(new, places, room).ravel()].set(both, mode="drop")
        count = new.sum()
        cursor, filled = (self.cursor + count) % room, jnp.minimum(self.filled + count, room)
        return FrameRing(cursor, filled, next_obs[-1], newest), frames, numbers

    def overwritten(self, numbers: Numbers, later: "FrameRing", room: int) -> Bool[Array, "*rows"]:
        """Tell whether the frames written until `later` take the place of any of these."""
        return ((numbers - self.cursor) % room < (later.cursor - self.cursor) % room).any(-1)


def _same(first: Array, second: Array) -> Bool[Array, "time envs stack"]:
    return (first == second).all(tuple(range(3, first.ndim)))
