"""Repeatable, resumable, nothing lost, finite, and good for long runs."""

import errno
import shutil
import signal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import safetensors.numpy

import canter
from canter.jaxutil import counter
from canter.runs.metrics import Row
from canter.system.files import read_header, write_arrays
from canter.testing.guarantees import guarantee
from canter.testing.logs import play
from canter.testing.shared_runs import STATEFUL, stateful, stateful_env, stateful_options
from canter.testing.subject import (
    Arrays,
    Subject,
    checkpoint_of,
    same_arrays,
    solo,
    stop_at,
    weights,
)
from canter.testing.tasks import Faulty, Measured


class _FaultyInFloat64(Faulty):
    """It has the spaces of `Measured`, so that the host's checks all share one program."""

    observation_space = Measured().observation_space


def _train_stateful(subject: Subject, **options: Any) -> canter.Run:
    evaluation = {"eval_every": 640, "eval_episodes": 2}
    return subject.train(stateful_env(subject), **stateful_options(subject) | evaluation | options)


def _resume_stateful(subject: Subject, folder: Path, **options: Any) -> canter.Run:
    given = {name: stateful_options(subject).get(name) for name in ("data", "bounds", "encoder")}
    return subject.resume(folder, env=subject.as_needed(stateful_env(subject)), **given | options)


@guarantee()
def a_seed_settles_a_compiled_run_wherever_it_pauses(
    subject: Subject, kind: str, folder: Path
) -> None:
    expected = weights(stateful(subject).run.policy)
    again = _train_stateful(subject, log_every=1, eval_every=200)
    assert same_arrays(expected, weights(again.policy))
    assert not same_arrays(expected, weights(_train_stateful(subject, seed=1).policy))


@guarantee("collecting")
def a_seed_settles_a_host_run(subject: Subject, kind: str, folder: Path) -> None:
    env = partial(Measured, kind)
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
        stopped = _train_stateful(subject, out=folder, callback=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (stopped.interrupted, stopped.steps) == (True, 320)
    resumed = _resume_stateful(subject, folder)
    assert not resumed.interrupted
    assert same_arrays(checkpoint_of(folder), stateful(subject).checkpoint)
    assert resumed.metrics == stateful(subject).run.metrics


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
        _train_stateful(subject, out=folder, checkpoint_every=128, callback=fill_the_disk)
    assert counter.read(checkpoint_of(folder)["steps"]) == 256
    assert _resume_stateful(subject, folder).metrics == stateful(subject).run.metrics
    assert same_arrays(checkpoint_of(folder), stateful(subject).checkpoint)


@guarantee("collecting")
def a_host_run_resumes_with_what_it_had(subject: Subject, kind: str, folder: Path) -> None:
    env = subject.as_needed(partial(Measured, kind))
    data = {"data": play(env)} if subject.needs("data") else {}
    stopped = subject.train(env, out=folder, log_every=32, callback=stop_at(128), **data)
    unchanged = subject.resume(folder, env=env, steps=128, **data)
    assert same_arrays(weights(stopped.policy), weights(unchanged.policy))
    resumed = subject.resume(folder, env=env, steps=192, **data)
    assert [row["step"] for row in resumed.metrics] == [32, 64, 96, 128, 160, 192]
    assert resumed.updates == subject.train(env).updates


@guarantee("spaces")
def both_saved_policies_keep_their_normalisers(subject: Subject, kind: str, folder: Path) -> None:
    env = subject.as_needed(partial(Measured, kind))
    run = subject.train(env, out=folder, norm_obs=True, eval_every=1000)
    before = weights(run.policy)
    origin = run.policy.batched.spec.origins.get(("value",), 0)  # that float64 is measured from
    assert before["normalizer.obs.mean"] + origin == pytest.approx([3, -50], abs=0.2)
    canter.evaluate(run.policy, env, episodes=1)
    assert same_arrays(before, weights(run.policy))
    raw = np.random.default_rng(0).normal([3, -50], 1, (100, 2))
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
    env = subject.as_needed(partial(_FaultyInFloat64, "reward", at, kind), late=False)
    data = {"data": play(partial(Measured, kind))} if subject.needs("data") else {}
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
    with pytest.raises(canter.CanterError, match=r"At step \d+.* (loss|policy)/.* NaN or infinite"):
        _train_stateful(subject, out=folder, **subject.those_of({"learning_rate": rate}))
    assert all(np.isfinite(array).all() for array in checkpoint_of(folder).values())


@guarantee()
def counters_pass_32_bits_in_a_state_that_does_not_grow(
    subject: Subject, kind: str, folder: Path
) -> None:
    before = stateful(subject).run
    shutil.copytree(stateful(subject).folder.name, folder, dirs_exist_ok=True)
    path, start = folder / "checkpoint.safetensors", 2**31 - 100
    arrays = checkpoint_of(folder) | {
        "steps": counter.of(start),
        "updates": counter.of(2**31 - 1),
    }
    write_arrays(path, "checkpoint", read_header(path, "checkpoint") | {"steps": start}, arrays)
    run = _resume_stateful(subject, folder, steps=start + 1280, eval_every=0)
    assert run.steps == 2_147_484_828 == counter.read(checkpoint_of(folder)["steps"])
    assert run.updates > 2**31 + before.updates
    steps = [row["step"] for row in run.metrics]
    assert steps == sorted(set(steps))
    if isinstance(run.config.get("learning_rate"), dict):
        assert run.metrics[-1]["learning_rate"] == pytest.approx(0.001)
    after = checkpoint_of(folder)
    assert {name: x.shape for name, x in after.items()} == {n: x.shape for n, x in arrays.items()}
