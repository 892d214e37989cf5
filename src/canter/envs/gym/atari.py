"""Atari games as Mnih et al. 2015 show them, with the protocol of Machado et al. 2018: an episode
is a whole game, and the game's own chance of a sticky action stays.
"""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from canter.core.errors import EnvError, OptionError
from canter.envs.gym.registered import Registered
from canter.system.extras import needs_extra

FRAMES_PER_STEP, STACK_SIZE = 4, 4
FIRE = 1
EPISODE_STEPS = 27_000  # half an hour of play


@dataclass(frozen=True)
class AtariGame(Registered):
    """It shows the last four grey frames of 84 × 84, after up to 30 idle frames at the start."""

    def __post_init__(self) -> None:
        if not str(self.entry.entry_point).startswith("ale_py"):
            raise OptionError(f'preprocess="atari" is for Atari games, unlike {self.entry.id}.')
        if "frameskip" in self.kwargs:
            raise OptionError(
                'The Atari preprocessing skips the frames itself. For frameskip, add preset="none".'
            )

    @property
    def time_limit(self) -> int | None:
        return self.kwargs.get("max_episode_steps") or EPISODE_STEPS

    def __call__(self) -> gym.Env:
        # The wrapper reads the screen itself, and grey is quicker for the game to return.
        game = Registered(self.entry, self.kwargs | {"frameskip": 1, "obs_type": "grayscale"})()
        try:
            frames = AtariPreprocessing(game, frame_skip=FRAMES_PER_STEP)
        except gym.error.DependencyNotInstalled as error:
            game.close()
            raise EnvError(needs_extra(self.entry.id, "atari")) from error
        return FrameStackObservation(Serving(frames), STACK_SIZE)


class Serving(gym.Wrapper):
    """It presses FIRE at the start and after each lost life, where a game may wait for that."""

    def __init__(self, env: gym.Env):
        super().__init__(env)
        game: Any = env.unwrapped
        self._lives, self._can_fire = game.ale.lives, game.get_action_meanings()[FIRE] == "FIRE"

    def reset(self, **keywords: Any) -> tuple[Any, dict]:
        obs, info = self.env.reset(**keywords)
        if self._can_fire:
            obs, *_, info = self.env.step(FIRE)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        lives, result = self._lives(), self.env.step(action)
        _, reward, terminated, truncated, _ = result
        if terminated or truncated or not (self._can_fire and 0 < self._lives() < lives):
            return result
        obs, more, terminated, truncated, info = self.env.step(FIRE)
        return obs, float(reward) + float(more), terminated, truncated, info
