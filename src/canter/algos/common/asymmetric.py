"""Critics that see more than the actor: Pinto et al. 2018, "Asymmetric Actor Critic for Image-Based
Robot Learning". The actor's network is built without those parts, so it cannot come to need them.
"""

from dataclasses import replace
from typing import Annotated

from gymnasium import spaces
from pydantic import BeforeValidator

from canter.core.errors import OptionError, suggestion
from canter.core.options import Options
from canter.core.spaces import without_keys
from canter.core.spec import Spec

Keys = Annotated[tuple[str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str) else x)]


class AsymmetricOptions(Options):
    critic_only: Keys = ()
    """Keys of a Dict observation that the critics see, and the actor does not."""


def actor_spec(spec: Spec, critic_only: tuple[str, ...]) -> Spec:
    """Return the spec without the keys that only the critics see."""
    if not critic_only:
        return spec
    return replace(spec, observation_space=without_keys(spec.observation_space, critic_only))


def check_keys(keys: tuple[str, ...], space: spaces.Space) -> None:
    if not isinstance(space, spaces.Dict):
        raise OptionError(f"critic_only names keys of a Dict observation, but this one is {space}.")
    for key in keys:
        if key not in space.spaces:
            advice = suggestion(key, map(str, space))
            raise OptionError(f"critic_only names {key!r}, which the observation lacks. {advice}")
    if space.keys() <= set(keys):
        raise OptionError("critic_only names every key, which leaves the actor nothing to see.")
