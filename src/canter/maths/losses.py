"""Losses and targets, one value for each row. The caller takes the mean."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float, Int

from canter.maths.choices import gather, greedy

LARGEST_LOG_RATIO = 20.0


def huber(error: Float[Array, "*rows"], delta: float | None) -> Float[Array, "*rows"]:
    """Return half the squared error up to `delta` (everywhere, if None), and linear beyond."""
    if delta is None:
        return 0.5 * error**2
    inner = jnp.minimum(jnp.abs(error), delta)
    return inner * (jnp.abs(error) - 0.5 * inner)


def squared_td_loss(
    q: Float[Array, " critics *rows"], y: Float[Array, "*rows"], weight: Float[Array, "*rows"]
) -> Float[Array, ""]:
    """Return half the squared error, summed over the critics and averaged over the rows."""
    return (weight * 0.5 * (q - y) ** 2).sum(0).mean()


def dueling_q(outputs: Float[Array, "*batch 1+actions"]) -> Float[Array, "*batch actions"]:
    """Add centred advantages to a state value (Wang et al. 2016, equation 9)."""
    value, advantages = outputs[..., :1], outputs[..., 1:]
    return value + advantages - advantages.mean(-1, keepdims=True)


def clipped_surrogate(
    ratio: Float[Array, "*rows"], advantage: Float[Array, "*rows"], clip_range: float
) -> Float[Array, "*rows"]:
    """Return the objective that PPO maximises (Schulman et al. 2017, equation 7)."""
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    return jnp.minimum(ratio * advantage, clipped * advantage)


def log_probability_ratio(
    log_prob: Float[Array, "*rows"], old_log_prob: Float[Array, "*rows"]
) -> Float[Array, "*rows"]:
    """Return ln(π / π_old), capped where the ratio has no useful gradient and would overflow."""
    return jnp.minimum(log_prob - old_log_prob, LARGEST_LOG_RATIO)


def ratio_metrics(log_ratio: Float[Array, "*rows"], clip_range: float) -> dict[str, Array]:
    """Estimate the KL from the old policy (Schulman 2020), and flag the clipped ratios."""
    ratio = jnp.exp(log_ratio)
    return {
        "policy/kl": ratio - 1 - log_ratio,
        "policy/clipped": (jnp.abs(ratio - 1) > clip_range).astype(jnp.float32),
    }


def dual_clip_surrogate(
    surrogate: Float[Array, "*rows"], advantage: Float[Array, "*rows"], limit: float
) -> Float[Array, "*rows"]:
    """Floor the objective at `limit` times a negative advantage (Ye et al. 2020, eq. 5)."""
    return jnp.where(advantage < 0, jnp.maximum(surrogate, limit * advantage), surrogate)


def value_loss(
    value: Float[Array, "*rows"],
    target: Float[Array, "*rows"],
    huber_delta: float | None = None,
    old_value: Float[Array, "*rows"] | None = None,
    clip_range: float | None = None,
) -> Float[Array, "*rows"]:
    """Return the squared error, which is linear beyond any `huber_delta`.

    With a `clip_range`, it is no less than that of `value` held so near to `old_value`.
    """
    loss = 2 * huber(value - target, huber_delta)
    if clip_range is None or old_value is None:
        return loss
    clipped = old_value + jnp.clip(value - old_value, -clip_range, clip_range)
    return jnp.maximum(loss, 2 * huber(clipped - target, huber_delta))


def midpoints(count: int) -> Float[Array, " count"]:
    """Return the midpoints of `count` equal parts of the unit interval."""
    return (jnp.arange(count) + 0.5) / count


def quantile_huber(
    quantiles: Float[Array, "batch n"],
    targets: Float[Array, "batch m"],
    delta: float,
    levels: Float[Array, "batch n"] | None = None,
    chances: Float[Array, "batch m"] | None = None,  # of the targets, if they are not equal
) -> Float[Array, " batch"]:
    """Return the quantile Huber loss for estimates of the quantiles at `levels`, or midpoints
    (Dabney et al. 2018, eq. 10).
    """
    levels = (midpoints(quantiles.shape[-1]) if levels is None else levels)[..., None]
    errors = targets[:, None, :] - quantiles[:, :, None]
    losses = jnp.abs(levels - (errors < 0)) * huber(errors, delta)
    return (losses.mean(-1) if chances is None else (losses * chances[:, None]).sum(-1)).sum(-1)


def categorical_projection(
    points: Float[Array, "batch m"], masses: Float[Array, "batch m"], atoms: Float[Array, " n"]
) -> Float[Array, "batch n"]:
    """Split each mass between the two nearest even atoms (Bellemare et al. 2017, equation 7)."""
    distance = jnp.abs(jnp.clip(points, atoms[0], atoms[-1])[:, :, None] - atoms)
    return (masses[:, :, None] * jnp.maximum(1 - distance / (atoms[1] - atoms[0]), 0)).sum(1)


def categorical_td_loss(
    logits: Float[Array, "batch atoms"],
    next_logits: Float[Array, "batch atoms"],
    reward: Float[Array, " batch"],
    discount: Float[Array, " batch"],
    atoms: Float[Array, " atoms"],
) -> Float[Array, " batch"]:
    """Return the KL from the projected target. Its gradient is that of C51's cross-entropy."""
    moved = reward[:, None] + discount[:, None] * atoms
    target = categorical_projection(moved, jax.nn.softmax(next_logits), atoms)
    target = jax.lax.stop_gradient(target)
    return (xlogy(target, target) - target * jax.nn.log_softmax(logits)).sum(-1)


def large_margin(
    q: Float[Array, "batch actions"],
    action: Int[Array, " batch"],
    margin: float,
    legal: Bool[Array, "batch actions"] | None,
) -> Float[Array, " batch"]:
    """Return a loss that is zero once `action` leads all others by `margin` (Hester et al. 2018,
    after Piot et al.).
    """
    raised = q + margin * (action[:, None] != jnp.arange(q.shape[-1]))
    return gather(raised, greedy(raised, legal)) - gather(q, action)


def value_rescale(x: Float[Array, "*rows"], eta: float) -> Float[Array, "*rows"]:
    """Return h(x) = sign(x) (√(|x| + 1) − 1) + ηx (Pohlen et al. 2018)."""
    return x / (jnp.sqrt(jnp.abs(x) + 1) + 1) + eta * x


def inverse_value_rescale(y: Float[Array, "*rows"], eta: float) -> Float[Array, "*rows"]:
    """Return h⁻¹(y), in a form that loses no digits to a small η."""
    slope = 1 + 2 * eta
    root = 2 * jnp.abs(y) / (slope + jnp.sqrt(slope**2 + 4 * eta * jnp.abs(y)))  # √(|x| + 1) − 1
    return jnp.sign(y) * root * (root + 2)


def info_nce(
    scores: Float[Array, "*terms rows rows"], keep: Bool[Array, " rows"] | None
) -> Float[Array, " rows"]:
    """Each row should score highest with its own column (van den Oord et al. 2018)."""
    own = jnp.eye(scores.shape[-1], dtype=bool)
    total = jax.nn.logsumexp(scores, axis=-1, where=None if keep is None else keep | own)
    return (total - jnp.where(own, scores, 0).sum(-1)).reshape(-1, len(own)).mean(0)


def expectile(error: Float[Array, "*rows"], level: float) -> Float[Array, "*rows"]:
    """Return the squared error, weighted by `level` above the estimate and by 1 − `level` below
    it.
    """
    return jnp.abs(level - (error < 0)) * error**2


def mean_cosines(gradients: Float[Array, "n batch size"]) -> Float[Array, " batch"]:
    """Return Σ cos(gᵢ, gⱼ) over all i ≠ j, divided by n − 1 (An et al. 2021, equation 4)."""
    units = gradients / jnp.sqrt((gradients**2).sum(-1, keepdims=True) + 1e-12)
    return ((units.sum(0) ** 2).sum(-1) - (units**2).sum((0, -1))) / (len(units) - 1)


def lagrangian(gain: Array, cost: Any, multiplier: Float[Array, ""]) -> Array:
    """Return the Lagrangian, scaled so that a large multiplier does not make the steps larger."""
    return (gain - multiplier * cost) / (1 + multiplier)


def soft_chi_ratio(x: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """Return (f′)⁻¹(x), where f(w) is w (ln w − 1) + 1 below 1 and (w − 1)² / 2 above."""
    return jnp.where(x < 0, jnp.exp(jnp.minimum(x, 0)), x + 1)


def soft_chi_conjugate(x: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """Return the maximum of w x − f(w), for the same f. Its slope is `soft_chi_ratio`."""
    return jnp.where(x < 0, jnp.expm1(jnp.minimum(x, 0)), 0.5 * x**2 + x)
