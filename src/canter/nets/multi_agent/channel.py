"""ATOC's channel (Jiang and Lu 2018): groups of agents, and an LSTM that merges their thoughts."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from canter.nets.multi_agent.team import Alive
from canter.nets.sequence.memory import LSTM

Thoughts = Float[Array, "*batch agents size"]
# Each agent's group, with itself first. −1 is an empty place, so all of them if it has none.
Groups = Int[Array, "*batch agents places"]


def nearest(thoughts: Thoughts, alive: Alive, places: int) -> Groups:
    """Each living agent, and the living ones whose thoughts are most like its own."""
    itself = jnp.eye(alive.shape[-1], dtype=bool)
    distance = ((thoughts[..., None, :] - thoughts[..., None, :, :]) ** 2).sum(-1)
    distance = jnp.where(itself, -1, distance)
    distance = jnp.where(alive[..., None] & alive[..., None, :], distance, jnp.inf)
    nearness, members = jax.lax.top_k(-distance, min(places, len(itself)))
    return jnp.where(nearness > -jnp.inf, members, -1)


def seats(groups: Groups, alive: Alive) -> Float[Array, "*batch agents places agents"]:
    """Return each place one-hot, and zero for an empty one or a member that has gone."""
    return jax.nn.one_hot(groups, alive.shape[-1]) * alive[..., None, None, :]


class Channel(eqx.Module):
    forward: LSTM
    backward: LSTM

    def __init__(self, size: int, key: PRNGKeyArray):
        self.forward, self.backward = (LSTM(size, key) for key in jax.random.split(key))

    def __call__(self, thoughts: Thoughts, groups: Groups, alive: Alive) -> Thoughts:
        """Return the merged thoughts, and zero for an agent in no group.

        Groups meet in turn, and a member of two takes to the second what it heard in the first.
        """

        def meet(known: Thoughts, seat: Array) -> tuple[Thoughts, None]:
            said = seat @ known
            heard = self._merged(jnp.moveaxis(said, -2, 0), jnp.moveaxis(seat.any(-1), -1, 0))
            heard = seat.mT @ jnp.moveaxis(heard, 0, -2)
            return jnp.where(seat.any(-2)[..., None], heard, known), None

        seated = seats(groups, alive)
        known, _ = jax.lax.scan(meet, thoughts, jnp.moveaxis(seated, -3, 0))
        return jnp.where(seated.any((-3, -2))[..., None], known, 0)

    def _merged(self, said: Float[Array, "places *batch size"], taken: Array) -> Array:
        def along(cell: LSTM, reverse: bool) -> Array:
            def listen(memory: Array, place: tuple[Array, Array]) -> tuple[Array, Array]:
                after, heard = cell.recur(memory, place[0])
                return jnp.where(place[1][..., None], after, memory), heard

            blank = jnp.zeros((*said.shape[1:-1], len(cell.initial_state())))
            return jax.lax.scan(listen, blank, (cell.from_input(said), taken), reverse=reverse)[1]

        return along(self.forward, False) + along(self.backward, True)
