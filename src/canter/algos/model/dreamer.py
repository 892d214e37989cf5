"""DreamerV3: Hafner et al. 2023, "Mastering Diverse Domains through World Models". The actor and
the critic learn only from what a world model (`world.py`) imagines.

The default sizes are far below the paper's smallest, so that it trains on a CPU, and the learning
rate is higher. To learn in few updates, the heads for rewards and values start from logits that
lean to 0, not from zero weights, and the action weighs as much as the code in the sequence model.
The actor waits until the world model has had `pretrain_steps`, and pays an `output_penalty`.
The encoder of images is Canter's usual one. Action masks are predicted along with the observations.
When it does not explore, it takes the likeliest code and action.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.joint import Layout
from canter.algos.model.world import Frames, World
from canter.algos.off_policy import OffPolicy
from canter.algos.policy.model import Distribution
from canter.algos.training import Training
from canter.core.agent import About, Decision, Phase, Replayed, Update
from canter.core.experience import Obs, Window
from canter.core.options import Count, NonNegative, Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import ANY_ACTIONS, Spec
from canter.maths.branches import FlatMask, as_inputs, legal_by_branch
from canter.maths.distributions import Categorical, Gaussian, Hybrid
from canter.maths.returns import Trajectory
from canter.maths.symlog import TwoHot
from canter.nets.rssm import Belief, Dense, Recurrent, binned, drawn, mixed

NARROWEST, WIDEST = 0.1, 1.0  # deviations of a continuous action
PERCENTILES, SPREAD_SMOOTHING = (5, 95), 0.01
WORLD_STEP = {"max_grad_norm": 1000.0}
BEHAVIOUR_STEP = {"max_grad_norm": 100.0, "eps": 1e-5}

Several = Annotated[Size, Field(ge=2)]
PerStep = Float[Array, "time rows"]


class DreamerModel(NamedTuple):
    world: World
    latent_actor: Dense
    critic: Dense
    spread: Float[Array, ""]  # of the returns
    layout: Layout

    def policy(self, belief: Belief, mask: FlatMask, blind: Any = False) -> Distribution:
        """If `blind`, it is uniform over the choices, and wide over the unit box."""
        branches, size = self.layout.branches, self.layout.size
        outputs = jnp.where(blind, 0, self.latent_actor(*belief))
        mean, width, logits = jnp.split(outputs, [size, 2 * size], axis=-1)
        deviation = NARROWEST + (WIDEST - NARROWEST) * jax.nn.sigmoid(width + 2)
        point = Gaussian(jnp.tanh(mean), jnp.log(deviation))
        if not branches:
            return point
        logits = logits.reshape(*logits.shape[:-1], len(branches), -1)
        legal = legal_by_branch(branches, mask)
        choice = Categorical.masked(jnp.log(mixed(logits, legal) + 1e-30), legal)
        return Hybrid(choice, point) if size else choice

    def imagined_mask(self, belief: Belief) -> FlatMask:
        """Each part of the action keeps at least its likeliest choice."""
        if self.world.legal is None:
            return None
        ends = np.cumsum(self.layout.branches)[:-1]
        parts = jnp.split(self.world.legal(*belief), ends, axis=-1)
        return jnp.concatenate([x >= jnp.minimum(x.max(-1, keepdims=True), 0) for x in parts], -1)

    def advance(self, belief: Belief, action: Array, policy: Distribution) -> Recurrent:
        """A choice has the gradient of its chances."""
        inputs, branches = as_inputs(self.layout.branches, action), self.layout.branches
        if not isinstance(policy, Gaussian):
            chances = jnp.exp((policy.choice if isinstance(policy, Hybrid) else policy).log_probs)
            flat = jnp.concatenate([chances[:, part, :n] for part, n in enumerate(branches)], -1)
            inputs = inputs.at[:, : sum(branches)].add(flat - jax.lax.stop_gradient(flat))
        return self.world.rssm.advance(belief, inputs)


class Dream(NamedTuple):
    """`belief` has one more step than the rest."""

    belief: Belief
    action: Array
    mask: FlatMask


@final
class Dreamer(OffPolicy):
    about: ClassVar = About("dreamer", "model", "Hafner et al. 2023", ANY_ACTIONS)
    model_options: ClassVar = (
        *("norm_obs", "norm_reward", "net_arch"),
        *("recurrent_size", "n_codes", "n_classes", "n_atoms"),
    )
    activation_fn: ClassVar = "silu"  # type: ignore[misc]
    noise_correlation: ClassVar = None  # type: ignore[misc]
    # Its decoder mirrors the usual encoder.
    encoder: ClassVar = None  # type: ignore[misc]

    gamma: Share = 0.997
    net_arch: Annotated[tuple[Size, ...], Field(min_length=1)] = (64, 64)
    batch_size: Size = 16
    """Sequences in each gradient step."""
    train_freq: Size | Literal["episode"] = 4
    sequence_length: Several = 16
    """Steps in a replayed sequence."""
    learning_rate: ScheduledAmount = linear(3e-3, 1e-4)
    """Adam's step size, for the world model."""
    behaviour_rate: Positive = 0.3
    """The step size of the actor and the critic, as a share of learning_rate."""
    pretrain_steps: Count = 500
    """Gradient steps in which only the world model moves, lest the actor settle on its errors."""
    recurrent_size: Size = 64
    """Numbers in the recurrent state h."""
    n_codes: Size = 8
    """Categorical choices in the stochastic state z."""
    n_classes: Several = 16
    """Classes of each choice in the stochastic state z."""
    n_atoms: Several = 63
    """Bins over which rewards and values are predicted, evenly spaced in symlog units."""
    imagined_steps: Size = 15
    """The length of an imagined path."""
    gae_lambda: Share = 0.95
    """From trusting the critic after one imagined step (0) to after the last (1)."""
    actor_gradient: Literal["dynamics", "reinforce"] | None = None
    """Through the dynamics is less noisy, but biased for choices. None does so without any."""
    ent_coef: NonNegative = 3e-4
    """Weight of the entropy bonus."""
    output_penalty: NonNegative = 1e-3
    """Weight of a continuous mean's square before its tanh, lest that saturate for good."""
    tau: Share = 0.02
    """How far the critic's slow copy, which regularises it, moves at each update."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> DreamerModel:
        keys, code = jax.random.split(key, 3), (self.n_codes, self.n_classes)
        belief = self.recurrent_size + self.n_codes * self.n_classes
        outputs = 2 * spec.action_size + len(spec.branches) * max(spec.branches, default=0)
        return DreamerModel(
            World(spec, self.net_arch, self.recurrent_size, code, self.n_atoms, keys[0]),
            Dense(belief, self.net_arch, outputs, keys[1], scale=0.01),
            binned(belief, self.net_arch, self.n_atoms, keys[2]),
            jnp.zeros(()),
            Layout(spec.branches, spec.action_size),
        )

    def init(self, model: DreamerModel) -> Training:
        return Training.of(model, ("critic",))

    def begin(self, model: DreamerModel) -> Recurrent:
        return model.world.rssm.blank()

    def belief(self, world: World, memory: Recurrent, obs: Obs, key: PRNGKeyArray | None) -> Belief:
        chances = world.rssm.posterior(memory, world.embed(obs))
        luck = None if key is None else jax.random.uniform(key, chances.shape[:-1])
        return Belief(memory, drawn(chances, luck))

    def act(
        self,
        model: DreamerModel,
        memory: Recurrent,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        code_key, action_key = jax.random.split(key)
        belief = self.belief(model.world, memory, obs, code_key if explore else None)
        policy = model.policy(belief, obs.mask, explore and self.warming_up(clock))
        action = policy.sample(action_key) if explore else policy.best()
        return Decision(action, model.advance(belief, action, policy))

    def value(self, model: DreamerModel, memory: Recurrent, obs: Obs) -> Float[Array, " batch"]:
        return TwoHot(model.critic(*self.belief(model.world, memory, obs, None))).mean()

    def replayed(self, length: int) -> Replayed:
        return replace(super().replayed(length), across_episodes=True)

    def phases(self) -> tuple[Phase, ...]:
        return (self.store_phase(self.update, self.sequence_length),)

    def imagine(
        self, model: DreamerModel, start: Belief, mask: FlatMask, key: PRNGKeyArray
    ) -> Dream:
        rssm = model.world.rssm

        def step(now: tuple[Belief, FlatMask], key: PRNGKeyArray) -> tuple[Any, Dream]:
            (belief, mask), (action_key, code_key) = now, jax.random.split(key)
            policy = model.policy(jax.lax.stop_gradient(belief), mask)
            action = policy.sample(action_key)
            recurrent = model.advance(belief, action, policy)
            luck = jax.random.uniform(code_key, (len(action), rssm.codes))
            after = Belief(recurrent, drawn(rssm.prior(recurrent), luck))
            return (after, model.imagined_mask(after)), Dream(after, action, mask)

        _, dream = jax.lax.scan(step, (start, mask), jax.random.split(key, self.imagined_steps))
        belief = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), start, dream.belief)
        return dream._replace(belief=belief)

    def returns(self, model: DreamerModel, dream: Dream) -> tuple[PerStep, PerStep, PerStep]:
        """Equation 7. Also the critic's own estimates, and each step's discount."""
        after = jax.tree.map(lambda x: x[1:], dream.belief)
        reward = TwoHot(model.world.reward(*after)).mean()
        discount = self.gamma * jax.nn.sigmoid(model.world.goes_on(*after)[..., 0])
        value = TwoHot(model.critic(*dream.belief)).mean()
        path = Trajectory(reward, discount, jnp.zeros(reward.shape, bool))
        return path.lambda_returns(value[1:], self.gae_lambda), value[:-1], discount

    def improve(
        self, state: Training, start: Belief, frames: Frames, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """The actor and the critic learn from one dream out of each frame."""
        stop, living = jax.lax.stop_gradient, frames.real & ~frames.terminated
        usual = "reinforce" if state.model.layout.branches else "dynamics"
        through_dynamics = (self.actor_gradient or usual) == "dynamics"
        rate = self.behaviour_rate * self.learning_rate(clock)
        rate *= clock.updates >= self.pretrain_steps

        def actor_loss(model: DreamerModel) -> tuple[Array, Any]:
            """Equations 11 and 12."""
            dream = self.imagine(model, start, frames.obs.mask, key)
            dream = dream if through_dynamics else stop(dream)
            returns, value, discount = self.returns(model, dream)
            weight = stop(jnp.cumprod(jnp.concatenate([living[None], discount[:-1]]), axis=0))
            counted = jnp.where(living, stop(returns), jnp.nan)
            low, high = jnp.nan_to_num(jnp.nanpercentile(counted, jnp.array(PERCENTILES)))
            spread = model.spread + SPREAD_SMOOTHING * (high - low - model.spread)
            belief = jax.tree.map(lambda x: stop(x[:-1]), dream.belief)
            policy, gain = (
                model.policy(belief, dream.mask),
                (returns - value) / jnp.maximum(spread, 1),
            )
            gain = gain if through_dynamics else stop(gain) * policy.log_prob(dream.action)
            unsquashed = model.latent_actor(*belief)[..., : model.layout.size]
            bonus = self.ent_coef * policy.entropy() - self.output_penalty * (unsquashed**2).sum(-1)
            loss = -(weight * (gain + bonus)).mean()
            return loss, (belief, returns, weight, spread, policy.entropy().mean())

        state, policy_loss, kept = state.descend(actor_loss, rate, "latent_actor", **BEHAVIOUR_STEP)
        belief, returns, weight, spread, entropy = kept
        slow = TwoHot(state.target.critic(*belief)).mean()

        def critic_loss(model: DreamerModel) -> tuple[Array, None]:
            return (weight * TwoHot(model.critic(*belief)).loss(returns, slow)).mean(), None

        state, value_loss, _ = state.descend(critic_loss, rate, "critic", **BEHAVIOUR_STEP)
        metrics = {"loss/policy": policy_loss, "loss/value": value_loss, "policy/entropy": entropy}
        return Update(state.with_parts(spread=spread).follow(self.tau), metrics)

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        frames, (world_key, dream_key) = Frames.of(window.steps), jax.random.split(key)

        def world_loss(model: DreamerModel) -> tuple[Array, Any]:
            terms, belief = model.world.loss(frames, world_key)
            by_sequence = sum(terms.values())
            return (window.weight * by_sequence).mean(), (terms, by_sequence, belief)

        rate = self.learning_rate(clock)
        state, _, (terms, priorities, belief) = state.descend(
            world_loss, rate, "world", **WORLD_STEP
        )
        belief, frames = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (belief, frames))
        state, metrics, _ = self.improve(state, belief, frames, dream_key, clock)
        return Update(state, jax.tree.map(jnp.mean, terms) | metrics, priorities)
