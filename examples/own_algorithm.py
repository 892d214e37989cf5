"""Expected SARSA (van Seijen et al. 2009), from replay. test_own_algorithm.py checks it."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax

import canter
from canter import agent


class State(NamedTuple):
    model: agent.Network
    target: agent.Network
    optimizer: agent.Adam


class ExpectedSarsa(agent.Online):
    about: ClassVar = agent.About(
        "expected_sarsa", "value", "van Seijen et al. 2009", ("discrete",)
    )
    horizon: ClassVar = 2  # steps of each copy between updates

    learning_rate: agent.ScheduledAmount = 1e-3
    epsilon: agent.Share = 0.1
    tau: agent.Share = 0.02
    buffer_size: agent.Size = 50_000

    def build(self, spec, key):
        return agent.Network(spec.observation_space, (64, 64), spec.n_joint, key)

    def init(self, model):
        return State(model, model, agent.Adam.of(model))

    def odds(self, q, obs, epsilon):
        """Of each action, under the ε-greedy policy. An illegal one has none."""
        legal = jnp.ones(q.shape, bool) if obs.mask is None else obs.mask
        best = jax.nn.one_hot(jnp.where(legal, q, -jnp.inf).argmax(-1), q.shape[-1])
        return (1 - epsilon) * best + epsilon * legal / legal.sum(-1, keepdims=True)

    def act(self, model, memory, obs, key, clock, *, explore):
        odds = self.odds(model(obs.value), obs, self.epsilon if explore else 0)
        return agent.Decision(jax.random.categorical(key, jnp.log(odds))[:, None])

    def value(self, model, memory, obs):
        q = model(obs.value)
        return (self.odds(q, obs, self.epsilon) * q).sum(-1)

    def update(self, state, window, key, clock):
        batch = agent.n_step(window, self.gamma)  # which settles terminations and time limits
        y = batch.reward + batch.discount * self.value(state.target, None, batch.next_obs)

        def error(model):
            return (
                (jnp.take_along_axis(model(batch.obs.value), batch.action, -1)[:, 0] - y) ** 2
            ).mean()

        loss, grads = jax.value_and_grad(error)(state.model)
        model, optimizer = state.optimizer.step(state.model, grads, self.learning_rate(clock))
        target = optax.incremental_update(model, state.target, self.tau)
        return agent.Update(State(model, target, optimizer), {"loss/q": loss})

    def phases(self):
        return (agent.Phase("learn", self.update, agent.Replayed(self.buffer_size, 64), after=64),)


if __name__ == "__main__":
    run = canter.train(ExpectedSarsa(gamma=0.98), "CartPole-v1", steps=100_000)
    print(canter.evaluate(run.policy, "CartPole-v1", episodes=20))
