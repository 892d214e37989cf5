"""The options of the algorithms that act in the environment, but learn from demonstrations."""

from typing import ClassVar

from canter.core.algorithm import Online


class ImitationOptions(Online):
    """An imitator never reads the task's reward, so it has none of the options that change it."""

    learns_reward: ClassVar = False
    # Logged actions have the static scale, which only this map of the bounds keeps.
    bounds_map: ClassVar = "clip"  # type: ignore[misc]
    saute: ClassVar = False  # type: ignore[misc]
    saute_penalty: ClassVar = 0.0  # type: ignore[misc]
    norm_reward: ClassVar = False  # type: ignore[misc]
    clip_reward: ClassVar = None  # type: ignore[misc]
