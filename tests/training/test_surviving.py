"""Kills, full disks and rivals, with real processes."""

import json
import shutil
import signal
import time
from contextlib import suppress

import psutil
import pytest
from helpers import TESTS, run_python, start_python, train_small

import canter
from canter.testing.jax_tasks import Drift
from canter.testing.subject import checkpoint_of, same_arrays

STORED = TESTS / "stored" / "format-1"
OPTIONS = {
    "steps": 40_000,
    "log_every": 40,
    "checkpoint_every": 80,
    "eval_every": 2000,
    "eval_episodes": 1,
}
OPTIONS |= {"net_arch": [8], "buffer_size": 1000, "preset": "none", "progress": False}

# It forks before JAX has any threads, which spares each life the imports.
KILLER = """
import json, os, random, signal, sys, time
import canter, matplotlib.figure
from canter.testing.jax_tasks import Drift

folder, options, luck = sys.argv[1], json.loads(sys.argv[2]), random.Random(0)
canter.train, canter.resume
for life in range(20):
    heard, said = os.pipe()
    if (child := os.fork()) == 0:
        def tell(row, run):
            os.write(said, b".")
        if life:
            canter.load(folder)
            canter.resume(folder, env=Drift, callback=tell, progress=False)
        else:
            canter.train("dqn", Drift, out=folder, callback=tell, **options)
        os._exit(0)
    os.close(said)
    for row in range(luck.randint(1, 12)):
        assert os.read(heard, 1), f"life {life} ended by itself"
    time.sleep(luck.uniform(0, 0.02))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
canter.resume(folder, env=Drift, progress=False)
canter.train("dqn", Drift, out=folder + "-unbroken", **options)
"""


@pytest.mark.slow
def test_a_run_that_is_killed_20_times_ends_as_an_unbroken_one(tmp_path):
    killed, unbroken = tmp_path / "run", tmp_path / "run-unbroken"
    result = run_python("-c", KILLER, killed, json.dumps(OPTIONS))
    assert result.returncode == 0, result.stderr
    assert same_arrays(checkpoint_of(killed), checkpoint_of(unbroken))
    for name in ("metrics.jsonl", "best.safetensors"):
        assert (killed / name).read_bytes() == (unbroken / name).read_bytes()
    assert list(killed.glob(".*.partial")) == []


# The limit on a file's size stands for a full disk: the system refuses a write halfway through.
FILLER = """
import resource, sys
from canter.cli.main import main

def fill(row, run):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(LIMIT), resource.RLIM_INFINITY))

LIMIT = sys.argv.pop(1)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("limit", [100, 5000])  # stops the metrics, or only the checkpoint
def test_a_write_that_the_system_refuses_loses_nothing(limit, tmp_path):
    folder = shutil.copytree(STORED / "dqn", tmp_path / "run")
    before = checkpoint_of(folder)
    result = run_python("-c", FILLER, limit, "resume", folder, "--callback", "__main__:fill")
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "Cannot write" in result.stderr
    assert same_arrays(before, checkpoint_of(folder))
    assert [row["step"] for row in canter.resume(folder, progress=False).metrics] == [
        32,
        64,
        96,
        128,
    ]


@pytest.mark.slow
def test_of_two_commands_given_one_folder_one_is_refused(tmp_path):
    command = "-m", "canter", "train", "dqn", "CartPole-v1", "--steps", "1e9", "--out", tmp_path
    both = [start_python(*command, "--overwrite") for _ in range(2)]
    try:
        while all(process.poll() is None for process in both):
            time.sleep(0.1)
        winner, loser = sorted(both, key=lambda process: process.poll() is not None)
        assert (loser.returncode, "Another run is writing" in loser.stderr.read()) == (2, True)
        assert any("steps/s" in line for line in winner.stderr)
        winner.send_signal(signal.SIGTERM)
        assert winner.wait(60) == 130
    finally:
        for process in both:
            process.kill()
    assert canter.load(tmp_path).act([0, 0, 0, 0]) in (0, 1)


@pytest.mark.slow
def test_a_hung_worker_does_not_outlive_a_killed_run():
    script = """
from functools import partial
from canter.envs.factory import EnvFactory
from canter.testing.tasks import Faulty
import numpy as np
pool = EnvFactory(partial(Faulty, "hang", 2)).vec_env(1, workers=1)
pool.reset(0), pool.step(np.zeros(1, int))
pool._workers[0].send(("step",))
print(flush=True), input()
"""
    with start_python("-c", script, stdin=-1) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()
        try:
            # The worker shares this pipe, which so ends only when both have.
            assert parent.communicate(timeout=120) == ("", "")
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "cause"),
    [("ppo", "the policy is for|observation space"), ("same shapes", "from another run")],
)
def test_another_runs_checkpoint_is_refused(source, cause, tmp_path):
    train_small("dqn", Drift, out=tmp_path / "own", steps=64)
    other = (
        STORED / source
        if source == "ppo"
        else train_small("dqn", Drift, out=tmp_path / "other", seed=1).path
    )
    shutil.copy(other / "checkpoint.safetensors", tmp_path / "own")
    before = (tmp_path / "own" / "metrics.jsonl").read_bytes()
    with pytest.raises(canter.CanterError, match=cause):
        canter.resume(tmp_path / "own", env=Drift, steps=500)
    assert (tmp_path / "own" / "metrics.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" " * 20_000_001, "more than 20,000,000 bytes"),
        ("[" * 40 + "]" * 40, "nested more than 32"),
        ('{"format": "1"}', "its format is '1', not a whole number"),
    ],
    ids=["large", "deep", "unnumbered"],
)
def test_a_config_beyond_the_limits_is_refused(text, cause, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(canter.CanterError, match=cause):
        canter.resume(tmp_path)
