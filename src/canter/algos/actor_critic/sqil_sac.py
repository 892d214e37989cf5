"""SQIL: Reddy, Dragan and Levine 2020, "SQIL: Imitation Learning via Reinforcement Learning with
Sparse Rewards".

It is SAC on batches in which a demonstrated step has the reward 1, and a step of its own 0. A coin
decides for each row of a batch, so the halves are equal only on average.
"""

from dataclasses import replace
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.algos.actor_critic.base import NoMemoryOptions
from canter.algos.actor_critic.sac import SAC
from canter.algos.common.imitation import ImitationOptions
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Demonstrations, Replayed, Update
from canter.core.experience import Window
from canter.core.options import Positive, Share
from canter.core.schedule import Clock


class SQILSAC(ImitationOptions, NoMemoryOptions, SAC):
    about: ClassVar = About(
        "sqil_sac", "control", "Reddy, Dragan and Levine 2020", ("continuous",), needs=("data",)
    )

    gamma: Share = 0.9
    """Discount factor. At 0.99 the policy more often drifts from what it had learned."""
    ent_coef_init: Positive = 0.1
    demo_ratio: Share = 0.5
    """The share of each batch that comes from the demonstrations."""

    def learn(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        assert window.demonstrated is not None
        reward = jnp.broadcast_to(window.demonstrated, window.valid.shape).astype(jnp.float32)
        steps = window.steps._replace(reward=reward)
        return super().learn(state, window._replace(steps=steps), key, clock)

    def replay_request(self, length: int) -> Replayed:
        demonstrations = Demonstrations(self.demo_ratio)
        return replace(super().replay_request(length), demonstrations=demonstrations)
