"""Choosing the examples of a prompt, as an environment."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from canter.core.errors import EnvError, OptionError
from canter.core.options import Options, Size
from canter.envs.text.encoder import default_encoder

Encoder = Callable[[Sequence[str]], Any]
Observation = dict[str, np.ndarray]


class _Counts(Options):
    picks: Size
    offered: Size


def _texts(name: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise OptionError(f"{name} should be a list of texts, not one {type(given).__name__}.")
    if not (texts := list(given)):
        raise OptionError(f"There are no {name}.")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise OptionError(f"{name}[{index}] should be a text, but is {text!r:.60}.")
    return texts


class PromptTask(gym.Env):
    """An episode shows one of `problems` and `offered` of the `candidates`, drawn at random.

    It pays `score(problem, examples)` for the `picks` that are chosen, in the order of choosing.
    `encoder` turns a list of texts into one vector each, and is a `TextEncoder` by default.
    """

    def __init__(
        self,
        problems: Iterable[str],
        candidates: Iterable[str],
        score: Callable[[str, list[str]], float],
        *,
        picks: int = 2,
        offered: int = 16,
        encoder: Encoder | None = None,
    ):
        self.problems = _texts("problems", problems)
        self.candidates = _texts("candidates", candidates)
        counts = _Counts(picks=picks, offered=offered)
        self.picks, self.offered = counts.picks, min(counts.offered, len(self.candidates))
        if self.picks >= self.offered:
            raise OptionError(f"picks={picks} leaves no choice among {self.offered} candidates.")
        if not callable(score):
            raise OptionError("score should be a function of a problem and a list of examples.")
        self._score, self._encoder = score, default_encoder() if encoder is None else encoder
        self._problems, self._candidates = map(self._encode, (self.problems, self.candidates))
        width = self._problems.shape[1]
        self.observation_space = spaces.Dict(
            problem=spaces.Box(-np.inf, np.inf, (width,)),
            candidates=spaces.Box(-np.inf, np.inf, (self.offered, width)),
        )
        self.action_space = spaces.MultiDiscrete([self.offered] * self.picks)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._asked = int(self.np_random.integers(len(self.problems)))
        self._offer = self.np_random.choice(len(self.candidates), self.offered, replace=False)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        examples = [self.candidates[index] for index in dict.fromkeys(self._offer[action])]
        reward = self._score(self.problems[self._asked], examples)
        if not isinstance(reward, int | float | np.number | np.bool_):
            raise EnvError(f"score should return a number, but returned {reward!r:.60}.")
        return self._observe(), float(reward), True, False, {}

    def pick(self, policy: Any, problem: str, candidates: Iterable[str] | None = None) -> list[str]:
        """Return the examples that a prompt_pg policy likes best, among any number of
        candidates.
        """
        texts = self.candidates if candidates is None else _texts("candidates", candidates)
        vectors = self._candidates if candidates is None else self._encode(texts)
        asked = self._encode(_texts("problem", [problem]))[0]
        # A candidate's score does not depend on the others, so winners can meet the next few.
        best: list[int] = []
        for start in range(0, len(texts), room := self.offered - self.picks):
            offer = [*best, *range(start, min(start + room, len(texts)))]
            obs = {"problem": asked, "candidates": vectors[np.resize(offer, self.offered)]}
            real = np.arange(self.offered) < len(offer)
            chosen = policy.act(obs, mask=np.tile(real, self.picks))
            best = [offer[place] for place in dict.fromkeys(chosen)]
        return [texts[index] for index in best]

    def _observe(self) -> Observation:
        problem = self._problems[self._asked].copy()
        return {"problem": problem, "candidates": self._candidates[self._offer]}

    def _encode(self, texts: list[str]) -> np.ndarray:
        vectors = np.asarray(self._encoder(texts), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts):
            raise EnvError(
                f"The encoder should give one vector for each of {len(texts)} texts, but gave the "
                f"shape {vectors.shape}."
            )
        return vectors
