"""An action of several discrete parts as one joint choice, with an output for each combination."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.core.errors import EnvError
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.branches import Branches, from_joint, legal_joint, to_joint
from canter.maths.choices import Choice, Legal

MOST_JOINT_ACTIONS = 4096


def check_joint(name: str, spec: Spec) -> None:
    if len(spec.branches) > 1 and spec.n_joint > MOST_JOINT_ACTIONS:
        raise EnvError(
            f"{name} needs an output for each combination in {spec.action_space}, and takes at "
            f"most {MOST_JOINT_ACTIONS}. bdq, ppo and bc choose each part separately."
        )


class ActionLayout(eqx.Module):
    """An action has its discrete parts first, and then its point of the unit box."""

    branches: Branches = eqx.field(static=True)
    size: int = eqx.field(static=True)

    @property
    def choices(self) -> int:
        return math.prod(self.branches)

    def legal(self, obs: Obs) -> Legal:
        return legal_joint(self.branches, obs.mask)

    def choice(self, action: Array) -> Choice:
        return to_joint(self.branches, action[..., : len(self.branches)].astype(jnp.int32))

    def point(self, action: Array) -> Float[Array, "*batch size"]:
        return action[..., len(self.branches) :]

    def action(self, choice: Choice, point: Array | None = None) -> Array:
        picks = from_joint(self.branches, choice)
        return picks if point is None else jnp.concatenate([picks, point], axis=-1)
