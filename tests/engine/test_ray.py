"""Against a real Ray on loopback."""

import json
import os
import signal
import socket
from functools import partial
from unittest import mock

import numpy as np
import psutil
import pytest
import tasks
from helpers import run_python, those_of, train_small
from tasks import Counter, capped

import canter
from canter.engine.collectors.remote import RemoteCollectors
from canter.experiments.executors import RayTasks
from canter.system import ray_cluster
from canter.testing.subject import SMALL, checkpoint_of, same_arrays, weights
from canter.testing.tasks import Bounded, Faulty, Follow, Task, numpy_rule


@pytest.fixture(scope="module")
def ray():
    with ray_cluster.connected("local", "These tests") as module:
        yield module


def collectors():
    def is_collector(process):
        with_title = process.info["cmdline"] or [""]
        return with_title[0].startswith("ray::RemoteActor")

    own = {process.pid for process in psutil.Process().children(recursive=True)}
    return [p for p in psutil.process_iter(["cmdline"]) if p.pid in own and is_collector(p)]


def score(run):
    return canter.evaluate(run.policy, Follow, episodes=20).returns.mean()


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "ahead"), [("ppo", False), ("impala", True), ("dqn", True)])
def test_collectors_feed_a_learner(algo, ahead, ray, monkeypatch):
    collect, pending = RemoteCollectors.collect, []

    def watched(self, *arguments):
        done = collect(self, *arguments)
        pending.append(bool(self._pending))
        return done

    monkeypatch.setattr(RemoteCollectors, "collect", watched)
    options = {"steps": 4000, "n_envs": 4, "learning_rate": 0.01, "gamma": 0.5}
    assert score(train_small(algo, Follow, collectors=2, **options)) > 8.5  # of 10; chance is 5
    assert set(pending) == {ahead}


@pytest.mark.slow
def test_a_killed_collector_is_replaced_and_no_episode_runs_across_the_gap(ray, tmp_path):
    def kill(row, run):
        if row["step"] == 40:
            collectors()[0].send_signal(signal.SIGKILL)

    options = {"collectors": 2, "collector_steps": 2, "log_every": 4, "callback": kill}
    with pytest.warns(UserWarning, match=r"Collector \d died, and is replaced"):
        run = train_small("dqn", Counter, out=tmp_path, **options)
    assert run.steps == 192
    assert {row["train/return"] for row in run.metrics if "train/return" in row} == {3}
    stored = checkpoint_of(tmp_path)
    obs, next_obs, last = (
        stored[f"replay.steps.{name}"].reshape(-1, 2)
        for name in ("obs.value", "next_obs.value", "last")
    )
    assert np.array_equal(obs[1:], np.where(last, 0, next_obs)[:-1])


@pytest.mark.slow
def test_bounds_hold_and_timing_never_changes_the_result(ray):
    options = {"collectors": 2, "collector_steps": 4, "bounds": numpy_rule}
    first, second = (train_small("sac", Bounded, **options) for _ in range(2))  # it asserts them
    assert same_arrays(weights(first.policy), weights(second.policy))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Collector")
@pytest.mark.parametrize(
    ("fault", "timeout", "cause"),
    [
        ("raise", None, "(?s)Collector 0: .*fell over"),
        ("exit", 600, "3 times in a row"),
        ("hang", 5, "Collector 0 gave no steps in 5 s"),
    ],
)
def test_a_collector_that_cannot_work_ends_the_run(fault, timeout, cause, ray):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("dqn", partial(Faulty, fault, at=3), collectors=1, worker_timeout=timeout)


@pytest.mark.slow
def test_a_task_that_dies_goes_on_from_its_checkpoint(ray, tmp_path):
    def die_once(row, run):
        if row["step"] == 128 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)

    options = those_of("dqn", SMALL) | {"steps": 192, "log_every": 64, "checkpoint_every": 64}
    options |= {"callback": die_once, "eval_every": 0, "progress": False, "out": tmp_path / "s"}
    (run,) = canter.sweep("dqn", Task, seeds=[0], ray_address="local", **options).runs
    assert (run.status, run.steps) == ("finished", 192)
    assert len(list(run.path.glob("events*"))) == 2  # resumed, and not begun again


@pytest.mark.slow
def test_a_search_runs_as_tasks_on_a_cluster_that_it_joins(ray, tmp_path):
    sets = [f"--set={name}={json.dumps(x)}" for name, x in those_of("dqn", SMALL).items()]
    result = run_python(
        *(
            "-m",
            "canter",
            "tune",
            "dqn",
            "canter.testing.tasks:Follow",
            "--steps",
            100,
            "--trials",
            2,
        ),
        *("--seeds", 0, "--search", "gamma=0.1..0.9", *sets, "--json"),
        *("--ray-address", ray.get_runtime_context().gcs_address),
        cwd=tmp_path,
        variables={"XLA_FLAGS": os.environ["XLA_FLAGS"]}
        | ray_cluster._WHEN_LOCAL,  # stay on loopback
    )
    assert result.returncode == 0, result.stderr
    assert [trial["status"] for trial in json.loads(result.stdout)["trials"]] == ["finished"] * 2


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(OSError, match="refused"):
            ray_cluster._knock(address)


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        (Task, {"collectors": 3}, "Set n_envs to 3"),
        (Task(), {"collectors": 1, "n_envs": 1}, "collectors need an id"),
        (Task, {"ray_address": "local"}, "Set collectors"),
        ("CartPole-v1", {"collectors": 2, "backend": "compiled"}, "collectors step Python"),
    ],
)
def test_refusals(env, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("dqn", env, **options)


def test_a_ray_that_was_imported_earlier_stays_on_loopback(monkeypatch):
    import ray

    addresses, services = [], ray._private.services
    monkeypatch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(ray._private.worker, "_global_node", None)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: "the network")
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(
        ray, "init", lambda *_, **__: addresses.append(services.get_node_ip_address())
    )
    with ray_cluster.connected("local", "This test"):
        assert addresses[0] in ("127.0.0.1", "::1")
    monkeypatch.delattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER")
    with (
        pytest.raises(canter.CanterError, match="off the network"),
        ray_cluster.connected(None, "It"),
    ):
        pass


@pytest.mark.parametrize(("kind", "gpus", "platforms"), [("cpu", 0, "cpu"), ("gpu", 1, None)])
def test_a_task_uses_only_what_it_reserved(kind, gpus, platforms):
    ray = mock.MagicMock()
    RayTasks(ray, 1, kind)._submit(print)
    (payload,) = ray.remote.return_value.return_value.remote.call_args.args
    assert ray.remote.call_args.kwargs["num_gpus"] == gpus
    assert payload.variables.get("JAX_PLATFORMS") == platforms


@pytest.mark.slow
def test_collectors_follow_a_rule_that_changes_or_stop(ray, monkeypatch):
    class Checked(Task):
        def move(self, action):
            return float(action[0] > 0.1), False, self.t == 4

    def run(rule, limit):
        options = {"collectors": 1, "n_envs": 1, "n_steps": 32, "log_every": 32, "steps": 96}
        lower = lambda row, run: limit.update(torque=0.1)  # noqa: E731
        env = partial(Checked, "continuous")
        return train_small("ppo", env, bounds=rule, callback=lower, **options)

    limit = {"torque": 3.0}
    rows = run(lambda obs: capped(obs, limit), limit).metrics
    assert [row["train/return"] > 0 for row in rows] == [True, False, False]
    monkeypatch.setitem(tasks.LIMIT, "torque", 3.0)
    with pytest.raises(canter.CanterError, match="answers otherwise here"):
        run(capped, tasks.LIMIT)
