"""The images of replay's steps, as rings of frames beside the ring of steps.

If very short episodes use up the room for frames, the oldest steps are given up early.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from canter.core.experience import Obs, Step
from canter.replay.frame_store import FRAMES_PER_STEP, FrameRing, Frames, Layout


class Images(NamedTuple):
    frames: tuple[Frames, ...]  # one array for each image in an observation
    rings: tuple[FrameRing, ...]
    whole_rows: Int[Array, ""]  # the newest so many steps have all their frames


@dataclass(frozen=True)
class ImageStore:
    layouts: tuple[Layout, ...]
    capacity: int  # in steps
    horizon: int
    n_envs: int
    length: int  # of the longest window

    def empty(self, rollout: Step) -> tuple[Images, Step]:
        """Return an empty store, and a rollout with the shapes that `add` gives."""
        frames, rings, numbers = [], [], []
        for layout, like in zip(self.layouts, self._images(rollout.obs), strict=True):
            shown = layout.split(jnp.zeros(like.shape[1:], like.dtype), 1)
            # Even if no frame is ever shared, there is room for whole windows.
            reserve = 2 * layout.stack * self.n_envs * (self.horizon + self.length + layout.stack)
            room = int(FRAMES_PER_STEP * self.capacity) + reserve
            frames.append(jnp.zeros((room, *shown.shape[2:]), like.dtype))
            rings.append(FrameRing.empty(shown))
            numbers.append(jnp.zeros((self.horizon, self.n_envs, layout.stack), jnp.int32))
        images = Images(tuple(frames), tuple(rings), jnp.zeros((), jnp.int32))
        return images, self._with(rollout, numbers, numbers)

    def add(self, images: Images, rollout: Step) -> tuple[Images, Step]:
        """Store the images, and also return the rollout with frame numbers in their place.

        `give_up` must follow.
        """
        frames, rings, first, second = [], [], [], []
        for index, layout in enumerate(self.layouts):
            pair = (self._images(obs)[index] for obs in (rollout.obs, rollout.next_obs))
            ring, written, numbers = images.rings[index].write(
                images.frames[index], *(layout.split(x, 2) for x in pair)
            )
            frames.append(written)
            rings.append(ring)
            first.append(numbers[..., : layout.stack])
            second.append(numbers[..., layout.stack :])
        added = Images(tuple(frames), tuple(rings), images.whole_rows)
        return added, self._with(rollout, first, second)

    def give_up(
        self, before: Images, added: Images, stored: Step, cursor: Array
    ) -> tuple[Images, Int[Array, " rows"], Bool[Array, " rows"]]:
        """Drop the rows whose frames `add` displaced. Also the oldest rows, and which were dropped.

        `stored` already has the rollout at `cursor`: to read it earlier, XLA would copy all of it.
        """
        block, deepest = self.horizon * self.n_envs, max(layout.stack for layout in self.layouts)
        # Every step adds a frame, which bounds how many a rollout's frames can displace.
        at_risk = jnp.arange(min(2 * deepest * block + (deepest + 1) * self.n_envs, self.capacity))
        oldest = (cursor - before.whole_rows + at_risk) % self.capacity
        broken = jnp.zeros(len(oldest), bool)
        for index, ring in enumerate(before.rings):
            for obs in stored.obs, stored.next_obs:
                numbers, room = self._images(obs)[index][oldest], len(before.frames[index])
                broken |= ring.overwritten(numbers, added.rings[index], room)
        broken &= at_risk < before.whole_rows
        lost = jnp.where(broken, (at_risk // self.n_envs + 1) * self.n_envs, 0).max()
        whole_rows = jnp.minimum(before.whole_rows - lost + block, self.capacity)
        return added._replace(whole_rows=whole_rows), oldest, at_risk < lost

    def restore(self, images: Images, steps: Step) -> Step:
        """Return `steps` with the images in place of their numbers."""

        def gathered(obs: Obs) -> list[Array]:
            return [*map(Layout.gather, self.layouts, images.frames, self._images(obs))]

        return self._with(steps, gathered(steps.obs), gathered(steps.next_obs))

    def _images(self, obs: Obs) -> list[Array]:
        arrays = jax.tree.leaves(obs.value)
        return [arrays[layout.leaf] for layout in self.layouts]

    def _with(self, steps: Step, first: list[Array], second: list[Array]) -> Step:
        def replaced(obs: Obs, images: list[Array]) -> Obs:
            arrays, structure = jax.tree.flatten(obs.value)
            for layout, image in zip(self.layouts, images, strict=True):
                arrays[layout.leaf] = image
            return obs._replace(value=jax.tree.unflatten(structure, arrays))

        obs, next_obs = replaced(steps.obs, first), replaced(steps.next_obs, second)
        return steps._replace(obs=obs, next_obs=next_obs)
