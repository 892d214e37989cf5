"""Every action is legal: in warm-up, training and evaluation, after loading and after export.

The environments themselves stop the run at the first one that is not.
"""

from functools import partial
from pathlib import Path
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import pytest
from gymnasium import spaces

import canter
from canter.core.spec import DISCRETE
from canter.testing.guarantees import EVERY_KIND, guarantee
from canter.testing.jax_tasks import BoundedDrift, MaskedDrift, traceable_rule
from canter.testing.logs import play
from canter.testing.subject import Subject, solo, weights
from canter.testing.tasks import Bounded, Everything, Follow, Masked, Secret, numpy_rule


def _train_and_load(subject: Subject, env: Any, folder: Path, **options: Any) -> canter.Policy:
    run = subject.train(env, out=folder, eval_every=100, eval_episodes=2, **options)
    assert run.updates > 0
    assert "eval/return" in run.metrics[-1]
    on_the_host = subject.has("collecting") and not isinstance(env(), canter.JaxEnv)
    assert run.backend == ("host" if on_the_host else "compiled")
    return subject.load(folder, bounds=options.get("bounds"), encoder=options.get("encoder"))


def _distinct_actions(policy: canter.Policy, env: Any) -> int:
    """Play by hand, with and without exploring."""
    seen, one = set(), solo(policy)
    for episode in range(20):
        (obs, info), over, told = env.reset(seed=episode), False, dict[str, float]()
        one.reset()
        while not over:
            action = one.act(obs, mask=info.get("action_mask"), explore=episode % 2, **told)
            obs, reward, terminated, truncated, info = env.step(action)
            over, told = terminated or truncated, {"reward": reward}
            seen.add(str(action))
    return len(seen)


def _export(subject: Subject, policy: canter.Policy, folder: Path) -> None:
    """Exporting itself holds the model to the policy's actions."""
    if subject.algorithm.about.plans:
        with pytest.raises(canter.CanterError, match="plans: it searches"):
            policy.export(folder / "policy.onnx")
    else:
        assert policy.export(folder / "policy.onnx").path.exists()


@guarantee(kinds=EVERY_KIND)
def any_ordinary_spaces(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(Everything, kind, images=subject.has("images"))
    policy = _train_and_load(subject, env, folder, norm_obs=True)
    assert _distinct_actions(policy, env()) > 1
    _export(subject, policy, folder)


@guarantee(kinds=(*DISCRETE, "hybrid", "picks"))
def masks_on_the_host(subject: Subject, kind: str, folder: Path) -> None:
    policy = _train_and_load(subject, partial(Masked, kind), folder)
    assert _distinct_actions(policy, Masked(kind)) > 2
    with pytest.raises(canter.CanterError, match="trained with action masks"):
        solo(policy).act(Masked(kind).reset()[0])
    _export(subject, policy, folder)


@guarantee("masks")
def masks_when_compiled(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(MaskedDrift, subject.actions_with("discrete"))
    policy = _train_and_load(subject, env, folder)
    assert len(canter.evaluate(policy, subject.as_needed(env), episodes=2).returns) == 2
    _export(subject, policy, folder)


@guarantee("masks", "memory")
def masks_with_memory(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(Masked, subject.actions_with("discrete"))
    policy = _train_and_load(subject, env, folder, memory="lstm")
    assert _distinct_actions(policy, env()) > 2
    _export(subject, policy, folder)


@guarantee(kinds=("continuous", "hybrid"))
def bounds_on_the_host_from_a_numpy_rule(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(Bounded, kind)
    policy = _train_and_load(subject, env, folder, bounds=numpy_rule, norm_obs=True)
    assert _distinct_actions(policy, env()) > 50
    with pytest.raises(canter.CanterError, match="Pass it again as bounds="):
        subject.load(folder)
    data = {"data": play(env, bounds=numpy_rule)} if subject.needs("data") else {}
    with pytest.raises(canter.CanterError, match="out of bounds"):  # so the check can fail
        subject.train(env, norm_obs=True, eval_every=100, **data)


@guarantee("bounds")
def bounds_when_compiled(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(BoundedDrift, subject.actions_with("continuous"))
    options = subject.those_of({"bounds_map": "hyperbolic", "norm_obs": True})
    policy = _train_and_load(subject, env, folder, bounds=traceable_rule, **options)
    assert len(canter.evaluate(policy, subject.as_needed(env), episodes=2).returns) == 2
    _export(subject, policy, folder)


class _Scaling(eqx.Module):
    scales: Any

    def __init__(self, space: spaces.Box, key: Any):
        self.scales = jnp.ones((3, *space.shape))

    def __call__(self, obs: Any) -> Any:
        return (self.scales * obs).ravel()


@guarantee("encoder")
def an_encoder_of_the_users_learns(subject: Subject, kind: str, folder: Path) -> None:
    policy = _train_and_load(subject, partial(Follow, kind), folder, encoder=_Scaling)
    assert any((x != 1).any() for name, x in weights(policy).items() if name.endswith(".scales"))
    _export(subject, policy, folder)


@guarantee("critic_only")
def the_actor_never_sees_the_critics_keys(subject: Subject, kind: str, folder: Path) -> None:
    policy = _train_and_load(subject, partial(Secret, kind), folder, critic_only=["secret"])
    inputs = policy.export(folder / "policy.onnx").inputs
    assert [name for name in inputs if name.startswith("obs")] == ["obs.seen"]
    told, untold = ({"seen": [0.5, 0.5], "secret": [x]} for x in (1, -1))
    assert not subject.has("value") or policy.value(told) != policy.value(untold)
