"""Every action is legal: in warm-up, training and evaluation, after loading and after export.

The environments themselves stop the run at the first one that is not.
"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pytest

import canter
from canter.core.spec import DISCRETE
from canter.testing import shared_runs
from canter.testing.guarantees import EVERY_KIND, guarantee
from canter.testing.subject import Subject, solo, weights
from canter.testing.tasks import Masked, Task
from canter.training.plan import plan_new_run
from canter.training.startup import prepare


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


def _export(subject: Subject, policy: canter.Policy, folder: Path) -> dict[str, Any]:
    """Return the model's inputs. Exporting itself holds it to the policy's actions."""
    if subject.algorithm.about.plans:
        with pytest.raises(canter.CanterError, match="plans: it searches"):
            policy.export(folder / "policy.onnx")
        return {}
    exported = policy.export(folder / "policy.onnx")
    assert exported.path.exists()
    return exported.inputs


@guarantee(kinds=EVERY_KIND)
def any_ordinary_spaces(subject: Subject, kind: str, folder: Path) -> None:
    shared = shared_runs.on_the_host(subject, kind)
    assert _distinct_actions(shared.loaded, shared.env()) > 1
    inputs = _export(subject, shared.loaded, folder)
    if shared.run.config.get("critic_only"):
        assert "obs.seen" in inputs
        assert "obs.secret" not in inputs


@guarantee(kinds=("multi_discrete", "multi_binary"))
def the_update_also_traces_without_masks(subject: Subject, kind: str, folder: Path) -> None:
    """Other guarantees train the other kinds of action without masks."""
    env = partial(Task, kind)
    with ExitStack() as stack:
        plan = plan_new_run(stack, subject.algorithm, **subject.keywords(env))
        assert not prepare(stack, plan, None).builder.engine.spec.masked


@guarantee(kinds=(*DISCRETE, "hybrid", "picks"))
def masks_on_the_host(subject: Subject, kind: str, folder: Path) -> None:
    shared = shared_runs.on_the_host(subject, kind)
    assert _distinct_actions(shared.loaded, shared.env()) > 2
    with pytest.raises(canter.CanterError, match="trained with action masks"):
        solo(shared.loaded).act(shared.env().reset()[0], reward=0)


@guarantee("masks")
def masks_when_compiled_and_with_memory(subject: Subject, kind: str, folder: Path) -> None:
    shared = shared_runs.stateful(subject)
    result = canter.evaluate(shared.loaded, subject.as_needed(shared.env), episodes=2)
    assert len(result.returns) == 2
    assert _distinct_actions(shared.loaded, Masked(subject.actions_with("discrete"))) > 2


@guarantee(kinds=("continuous", "hybrid"))
def bounds_on_the_host_from_a_numpy_rule(subject: Subject, kind: str, folder: Path) -> None:
    shared = shared_runs.on_the_host(subject, kind)
    assert _distinct_actions(shared.loaded, shared.env()) > 50
    with pytest.raises(canter.CanterError, match="Pass it again as bounds="):
        subject.load(Path(shared.folder.name))
    unbounded = subject.load(Path(shared.folder.name), bounds=shared.env().no_rule)
    with pytest.raises(AssertionError, match="out of bounds"):  # so the check can fail
        _distinct_actions(unbounded, shared.env())


@guarantee("bounds")
def bounds_when_compiled(subject: Subject, kind: str, folder: Path) -> None:
    shared = shared_runs.compiled_under_bounds(subject)
    result = canter.evaluate(shared.loaded, subject.as_needed(shared.env), episodes=2)
    assert len(result.returns) == 2


@guarantee("encoder", "spaces")
def an_encoder_of_the_users_learns(subject: Subject, kind: str, folder: Path) -> None:
    policy = shared_runs.stateful(subject).loaded
    assert any((x != 1).any() for name, x in weights(policy).items() if name.endswith(".scales"))


@guarantee()
def a_compiled_run_exports_with_all_that_it_has(subject: Subject, kind: str, folder: Path) -> None:
    _export(subject, shared_runs.stateful(subject).loaded, folder)


@guarantee("critic_only")
def the_actor_never_sees_the_critics_keys(subject: Subject, kind: str, folder: Path) -> None:
    shared = shared_runs.on_the_host(subject, kind)
    (obs, info), actions, values = shared.env().reset(seed=0), [], []
    for secret in (1.0, -1.0):
        shared.loaded.reset(seed=0)
        shown, mask = obs | {"secret": [secret]}, info.get("action_mask")
        values += [shared.loaded.value(shown)] if subject.has("value") else []
        actions.append([str(shared.loaded.act(shown, mask=mask, explore=x)) for x in (False, True)])
    assert actions[0] == actions[1]
    assert len(set(values)) == len(values)
