"""Repeatable, resumable, nothing lost, finite, and good for long runs."""

import errno
import signal
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import safetensors.numpy

import canter
from canter.jaxutil import counter
from canter.runs.metrics import Row
from canter.system.files import read_header, write_arrays
from canter.testing.guarantees import guarantee
from canter.testing.jax_tasks import Drift
from canter.testing.logs import play
from canter.testing.subject import (
    Arrays,
    Subject,
    checkpoint_of,
    same_arrays,
    solo,
    stop_at,
    weights,
)
from canter.testing.tasks import Faulty, Follow, Task

# Whatever adds state that a checkpoint could forget.
STATEFUL: dict[str, Any] = {
    "norm_obs": True,
    "norm_reward": True,
    "prioritized_replay": True,
    "return_steps": 2,
    "memory": "gru",
    "noise_correlation": 0.5,
    "learning_rate": {"kind": "linear", "start": 0.01, "end": 0.001, "clock": "updates"},
}


class _Ending(NamedTuple):
    weights: Arrays
    checkpoint: Arrays
    metrics: list[Row]


@cache
def _data_for(subject: Subject) -> dict[str, Any]:
    return {"data": play(Drift(subject.usual_actions))} if subject.needs("data") else {}


def _on_drift(subject: Subject, **options: Any) -> canter.Run:
    options = subject.those_of(STATEFUL) | {"steps": 640, "log_every": 64} | options
    return subject.train(Drift(subject.usual_actions), **_data_for(subject) | options)


def _resume_drift(subject: Subject, folder: Path, **options: Any) -> canter.Run:
    env = subject.as_needed(Drift(subject.usual_actions))
    return subject.resume(folder, env=env, **options | _data_for(subject))


@cache
def _unbroken(subject: Subject) -> _Ending:
    with tempfile.TemporaryDirectory() as folder:
        run = _on_drift(subject, out=folder)
        return _Ending(weights(run.policy), checkpoint_of(Path(folder)), run.metrics)


@guarantee()
def a_seed_settles_a_compiled_run_wherever_it_pauses(
    subject: Subject, kind: str, folder: Path
) -> None:
    expected = _unbroken(subject).weights
    again = _on_drift(subject, log_every=1, eval_every=200, eval_episodes=1)
    assert same_arrays(expected, weights(again.policy))
    assert not same_arrays(expected, weights(_on_drift(subject, seed=1).policy))


@guarantee("collecting")
def a_seed_settles_a_host_run(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(Follow, kind)
    first, again, other = (weights(subject.train(env, seed=s).policy) for s in (0, 0, 1))
    assert same_arrays(first, again)
    assert not same_arrays(first, other)


@guarantee()
def after_ctrl_c_a_compiled_run_resumes_bit_for_bit(
    subject: Subject, kind: str, folder: Path
) -> None:
    def interrupt(row: Row, run: canter.Run) -> None:
        if row["step"] == 320:
            signal.raise_signal(signal.SIGINT)

    # A shell starts a background job with Ctrl-C ignored, and a run leaves it so.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        stopped = _on_drift(subject, out=folder, callback=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (stopped.interrupted, stopped.steps) == (True, 320)
    resumed = _resume_drift(subject, folder)
    assert not resumed.interrupted
    assert same_arrays(checkpoint_of(folder), _unbroken(subject).checkpoint)
    assert resumed.metrics == _unbroken(subject).metrics


@guarantee()
def a_full_disk_leaves_the_last_checkpoint_whole(subject: Subject, kind: str, folder: Path) -> None:
    def write_half(tensors: Arrays, path: Path, metadata: dict[str, str]) -> None:
        path.write_bytes(safetensors.numpy.save(tensors, metadata)[:1000])
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_disk(row: Row, run: canter.Run) -> None:
        if row["step"] == 320:
            patch.setattr(safetensors.numpy, "save_file", write_half)

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(canter.CanterError, match="No space left"),
    ):
        _on_drift(subject, out=folder, checkpoint_every=128, callback=fill_the_disk)
    assert counter.read(checkpoint_of(folder)["steps"]) == 256
    assert _resume_drift(subject, folder).metrics == _unbroken(subject).metrics
    assert same_arrays(checkpoint_of(folder), _unbroken(subject).checkpoint)


@guarantee("collecting")
def a_host_run_resumes_with_what_it_had(subject: Subject, kind: str, folder: Path) -> None:
    env = subject.as_needed(partial(Follow, kind))
    data = {"data": play(env)} if subject.needs("data") else {}
    stopped = subject.train(env, out=folder, log_every=32, callback=stop_at(128), **data)
    unchanged = subject.resume(folder, env=env, steps=128, **data)
    assert same_arrays(weights(stopped.policy), weights(unchanged.policy))
    resumed = subject.resume(folder, env=env, steps=192, **data)
    assert [row["step"] for row in resumed.metrics] == [32, 64, 96, 128, 160, 192]
    assert resumed.updates == subject.train(env).updates


@guarantee("spaces")
def both_saved_policies_keep_their_normalisers(subject: Subject, kind: str, folder: Path) -> None:
    env = subject.as_needed(partial(Follow, kind, centre=1000, spread=50))
    run = subject.train(env, out=folder, norm_obs=True, eval_every=1000)
    before = weights(run.policy)
    assert before["normalizer.obs.mean"] == pytest.approx([1000, 1000], abs=10)
    canter.evaluate(run.policy, env, episodes=1)
    assert same_arrays(before, weights(run.policy))
    raw = np.random.default_rng(0).normal(1000, 50, (100, 2))
    for which in ("latest", "best"):
        loaded, trained = solo(subject.load(folder, which=which)), solo(run.policy)
        trained.reset()
        found, expected = ([one.act(x, reward=0) for x in raw] for one in (loaded, trained))
        np.testing.assert_equal(found, expected)
        assert not subject.has("value") or loaded.value(raw[0]) == trained.value(raw[0])


@guarantee("collecting")
def a_nan_from_the_environment_stops_the_run_and_keeps_the_checkpoint(
    subject: Subject, kind: str, folder: Path
) -> None:
    at = 51 if subject.needs("cost") else 50  # looking for the cost takes a step
    env = subject.as_needed(partial(Faulty, "reward", at, kind), late=False)
    data = {"data": play(partial(Task, kind))} if subject.needs("data") else {}
    with pytest.raises(canter.CanterError, match=r"step 50 of each env.*reward .* is NaN"):
        subject.train(env, out=folder, checkpoint_every=64, **data)
    arrays = checkpoint_of(folder)
    assert 64 < counter.read(arrays["steps"]) < 100  # all whole iterations before the NaN
    assert all(np.isfinite(array).all() for array in arrays.values())


@guarantee("learning_rate")
def a_loss_that_overflows_stops_the_run_and_keeps_the_checkpoint(
    subject: Subject, kind: str, folder: Path
) -> None:
    rate = STATEFUL["learning_rate"] | {"start": 1e38}  # a saturated softmax survives 1e30
    with pytest.raises(canter.CanterError, match=r"At step \d+.* loss/.* NaN or infinite"):
        _on_drift(subject, out=folder, **subject.those_of({"learning_rate": rate}))
    assert all(np.isfinite(array).all() for array in checkpoint_of(folder).values())


@guarantee()
def counters_pass_32_bits_in_a_state_that_does_not_grow(
    subject: Subject, kind: str, folder: Path
) -> None:
    before = _on_drift(subject, out=folder)
    path, start = folder / "checkpoint.safetensors", 2**31 - 100
    arrays = checkpoint_of(folder) | {
        "steps": counter.of(start),
        "updates": counter.of(2**31 - 1),
    }
    write_arrays(path, "checkpoint", read_header(path, "checkpoint") | {"steps": start}, arrays)
    run = _resume_drift(subject, folder, steps=start + 1280)
    assert run.steps == 2_147_484_828 == counter.read(checkpoint_of(folder)["steps"])
    assert run.updates > 2**31 + before.updates
    steps = [row["step"] for row in run.metrics]
    assert steps == sorted(set(steps))
    if isinstance(run.config.get("learning_rate"), dict):
        assert run.metrics[-1]["learning_rate"] == pytest.approx(0.001)
    after = checkpoint_of(folder)
    assert {name: x.shape for name, x in after.items()} == {n: x.shape for n, x in arrays.items()}
