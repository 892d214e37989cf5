import json
import os
import socket

import jax
import numpy as np
import pytest
from engine import on_devices
from engine.on_devices import CASES, train_case
from helpers import close_arrays, start_python, train_small

import canter
from canter.testing.subject import checkpoint_of, stop_at
from canter.testing.tasks import Task


def elsewhere(folder, cases, devices, processes=1):
    """What each process reports."""
    variables = {"JAX_NUM_CPU_DEVICES": str(devices), "XLA_FLAGS": os.environ["XLA_FLAGS"]}
    variables["JAX_PLATFORMS"] = "cpu"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ranks = [()] if processes == 1 else [(port, rank) for rank in range(processes)]
    started = [
        start_python(on_devices.__file__, folder, cases, *rank, variables=variables)
        for rank in ranks
    ]
    try:
        for process in started:
            errors = process.communicate(timeout=600)[1]
            assert process.returncode == 0, errors
    finally:
        for process in started:
            process.kill()
    return [json.loads((folder / f"facts-{rank}.json").read_text()) for rank in range(processes)]


def check_matches_one_device(name, folder, facts):
    alone = train_case(name, out=folder / "alone" / name, device="cpu")
    assert facts[name]["sums_over_devices"]
    assert close_arrays(checkpoint_of(folder / name), checkpoint_of(alone.path))
    assert facts[name]["metrics"] == [pytest.approx(r, rel=1e-3, abs=1e-4) for r in alone.metrics]


@pytest.mark.slow
def test_four_devices_match_one_and_a_checkpoint_moves_both_ways(tmp_path):
    env = CASES["ppo"][1]
    train_case("ppo", out=tmp_path / "arrived", callback=stop_at(64))
    (facts,) = elsewhere(tmp_path, "ppo,moved,arrived", devices=4)
    check_matches_one_device("ppo", tmp_path, facts)

    with pytest.raises(canter.CanterError, match="world_size is 4, but JAX finds"):
        canter.resume(tmp_path / "moved", env=env, progress=False, device="cpu")
    canter.resume(tmp_path / "moved", env=env, progress=False, world_size=1)
    unbroken = checkpoint_of(tmp_path / "alone" / "ppo")
    assert facts["moved"]["metrics"][-1]["step"] == 64
    assert close_arrays(checkpoint_of(tmp_path / "moved"), unbroken)
    assert close_arrays(checkpoint_of(tmp_path / "arrived"), unbroken)


@pytest.mark.parametrize(
    "cases",
    [
        pytest.param("dqn,sac-host,td3_bc", marks=pytest.mark.slow),
        pytest.param("mappo,r2d2", marks=pytest.mark.slow),
    ],
)
def test_other_families_and_backends_match_one_device(cases, tmp_path):
    (facts,) = elsewhere(tmp_path, cases, devices=2)
    for name in cases.split(","):
        check_matches_one_device(name, tmp_path, facts)


@pytest.mark.slow
def test_two_processes_share_a_run(tmp_path):
    train_case("ppo", out=tmp_path / "arrived", callback=stop_at(64))
    leader, other = elsewhere(tmp_path, "ppo,moved,arrived,sac-host", devices=1, processes=2)
    check_matches_one_device("ppo", tmp_path, leader)
    assert close_arrays(checkpoint_of(tmp_path / "arrived"), checkpoint_of(tmp_path / "ppo"))
    assert leader["moved"]["metrics"][-1]["step"] == 64
    for name in ("ppo", "moved", "sac-host"):
        assert other[name]["metrics"] == leader[name]["metrics"]
        assert other[name]["path"] is None

    # Each stepped two of the four Python copies, with the seeds that one process would give them.
    alone = train_case("sac-host", out=tmp_path / "alone" / "sac-host")
    apart, together = checkpoint_of(tmp_path / "sac-host"), checkpoint_of(alone.path)
    assert np.array_equal(apart["replay.steps.obs.value"], together["replay.steps.obs.value"])
    assert len(np.unique(apart["replay.steps.action"][:4], axis=0)) == 4


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(canter.CanterError, match=r"JAX finds none.*cuda"):
        train_small("dqn", Task, device="gpu")


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="there is no GPU")
def test_a_checkpoint_moves_between_a_gpu_and_a_cpu(tmp_path):
    env = CASES["ppo"][1]
    train_case("ppo", out=tmp_path, device="gpu", callback=stop_at(64))
    canter.resume(tmp_path, env=env, device="cpu", callback=stop_at(128), progress=False)
    assert canter.resume(tmp_path, env=env, device="gpu", progress=False).steps == 192
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
