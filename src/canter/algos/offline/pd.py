"""Diffuser: Janner et al. 2022, "Planning with Diffusion for Flexible Behavior Synthesis". One
network denoises whole plans of actions and observations, and another predicts a noisy plan's
return. At each step it samples plans from here, nudged towards return, and begins the best one.

A plan's return is its own rewards, and then a critic's value of the logged behaviour. The paper
sums rewards to the episode's end, which takes a time limit for a termination. Only the present
observation is pinned: a goal belongs in the observation and the reward. The denoiser predicts the
clean plan and not the noise, its first action counts tenfold, and a plan rests once its episode is
over, even by a time limit. The networks are smaller.
"""

from typing import Annotated, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field, model_validator

from canter.algos.common.networks import new_network
from canter.algos.common.offline import Offline
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Decision, Logged, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.maths.choices import best_sample
from canter.maths.diffusion import Diffusion
from canter.maths.returns import n_step
from canter.nets.network import Network
from canter.nets.sequence.unet import Judge, UNet

FIRST_ACTION_WEIGHT = 10.0  # in the loss, since it alone is taken

Plans = Float[Array, "batch time action+features"]


class Planner(NamedTuple):
    denoiser: UNet
    judge: Judge
    critic: Network

    @property
    def action_size(self) -> int:
        return len(self.denoiser.output.bias) - self.critic.encoder.size

    def condition(self, plans: Plans, start: Array) -> Plans:
        """Set the first observation of each plan to these features."""
        return plans.at[:, 0, self.action_size :].set(start)


class PlannerState(NamedTuple):
    model: Planner  # the moving average, which is what plans
    live: TrainState


class PD(Offline):
    about: ClassVar = About(
        "pd",
        "offline",
        "Janner et al. 2022",
        ("continuous",),
        needs=("data",),
        images=False,
        plans=True,
    )
    acting_options: ClassVar = ("guidance", "n_candidates")
    model_options: ClassVar = (
        *("norm_obs", "norm_reward", "net_arch", "activation_fn"),
        *("sequence_length", "diffusion_steps"),
    )
    # It generates the flat observations themselves.
    encoder: ClassVar = None  # type: ignore[misc]

    norm_reward: bool = True
    batch_size: Size = 64
    """Sequences in each gradient step."""
    net_arch: Annotated[tuple[Size, ...], Field(min_length=1)] = (32, 64)
    """Channels of the U-Net at each of its time scales, and the critic's hidden layers."""
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate, for every network."""
    tau: Share = 0.005
    """Rate of the exponential moving average of the weights."""
    sequence_length: Size = 16
    """Steps in a plan."""
    diffusion_steps: Size = 20
    """Levels of noise, and so passes of the U-Net for each plan."""
    guidance: NonNegative = 1.0
    """The paper's α: plans are drawn about in proportion to exp(α × normalised return)."""
    n_candidates: Size = 8
    """Plans for each action, of which the best is followed. Exploring draws one."""

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.sequence_length % (coarsest := 2 ** (len(self.net_arch) - 1)):
            raise ValueError(
                f"net_arch halves a plan {len(self.net_arch) - 1} times, so "
                f"sequence_length={self.sequence_length} must be a multiple of {coarsest}."
            )
        return self

    def build(self, spec: Spec, key: PRNGKeyArray) -> Planner:
        keys = jax.random.split(key, 3)
        critic = new_network(self, spec.observation_space, 1, keys[0])
        channels = spec.action_size + critic.encoder.size
        judge = Judge(channels, self.sequence_length, self.net_arch, keys[1])
        return Planner(UNet(channels, self.net_arch, keys[2]), judge, critic)

    def init(self, model: Planner) -> PlannerState:
        return PlannerState(model, TrainState.of(model))

    def plans(self, model: Planner, noise: Array, start: Array) -> Plans:
        """This is algorithm 1. `noise` has plans of standard normal noise, one for each level."""
        diffusion, size = Diffusion.cosine(self.diffusion_steps), model.action_size

        def denoise(plans: Plans, level: Array) -> tuple[Plans, None]:
            levels = jnp.full(len(plans), level)
            clean = model.denoiser(plans, levels)
            clean = clean.at[..., :size].set(jnp.clip(clean[..., :size], -1, 1))
            mean, variance = diffusion.posterior(clean, plans, level)
            gradient = jax.grad(lambda x: model.judge(x, levels).sum())(
                model.condition(mean, start)
            )
            moved = mean + self.guidance * variance * gradient + jnp.sqrt(variance) * noise[level]
            return model.condition(moved, start), None

        # The last step adds no noise, so its share serves as the first sample.
        first, levels = model.condition(noise[0], start), jnp.arange(self.diffusion_steps)
        return jax.lax.scan(denoise, first, levels, reverse=True)[0]

    def act(
        self,
        model: Planner,
        memory: None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        """The best action uses fixed draws, the same in each row."""
        count, start = 1 if explore else self.n_candidates, model.critic.encoder(obs.value)
        shape = self.sequence_length, len(model.denoiser.output.bias)
        draws = self.diffusion_steps, obs.rows if explore else count, *shape
        noise = jax.random.normal(key if explore else jax.random.key(0), draws)
        noise = noise if explore else noise.repeat(obs.rows, axis=1)
        plans = self.plans(model, noise, jnp.tile(start, (count, 1)))
        scores = model.judge(plans, jnp.zeros(len(plans), int)).reshape(count, -1)
        return Decision(
            best_sample(plans[:, 0, : model.action_size].reshape(count, obs.rows, -1), scores)
        )

    def value(self, model: Planner, memory: None, obs: Obs) -> Float[Array, " batch"]:
        """This is the value of the behaviour in the data, which the plans may surpass."""
        return model.critic(obs.value)[..., 0]

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size, self.sequence_length)),)

    def update(
        self, state: PlannerState, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        model, steps, valid = state.model, window.steps, window.valid[..., None]
        whole = n_step(window, self.gamma)
        returns = whole.reward + whole.discount * self.value(model, None, whole.next_obs)

        # Beyond its episode's end, a plan rests at the last observation.
        features, final = (
            model.critic.encoder(steps.obs.value),
            model.critic.encoder(whole.next_obs.value),
        )
        parts = jnp.where(valid, steps.action, 0), jnp.where(valid, features, final)
        clean = jnp.concatenate(parts, axis=-1).swapaxes(0, 1)
        level_key, noise_key = jax.random.split(key)
        level = jax.random.randint(level_key, (len(clean),), 0, self.diffusion_steps)
        noise = jax.random.normal(noise_key, clean.shape)
        noisy = model.condition(
            Diffusion.cosine(self.diffusion_steps).noised(clean, level, noise), features[0]
        )
        weight = model.condition(
            jnp.ones_like(clean).at[:, 0].set(FIRST_ACTION_WEIGHT), jnp.zeros(())
        )

        def loss(live: Planner) -> tuple[Any, Any]:
            error = self.value(live, None, whole.obs) - returns
            terms = {
                "loss/denoising": (weight * (live.denoiser(noisy, level) - clean) ** 2).mean(),
                "loss/return": ((live.judge(noisy, level) - returns) ** 2).mean(),
                "loss/value": (error**2).mean(),
            }
            return sum(terms.values()), (terms, jnp.abs(error))

        live, _, (terms, errors) = state.live.gradient_step(
            loss, self.learning_rate(clock), *model._fields
        )
        share = jnp.maximum(self.tau, 10 / (10 + clock.updates))  # so that the start is forgotten
        average = optax.incremental_update(live.model, model, share)
        return Update(PlannerState(average, live), terms, errors)
