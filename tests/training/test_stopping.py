"""However a run ends, what was sound is kept."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from helpers import run_python, train_small
from jax_tasks import Clockwork

import canter
from canter.envs.factory import EnvFactory
from canter.system.files import read_header
from canter.system.signals import deferred_signals
from canter.testing.jax_tasks import Drift
from canter.testing.subject import checkpoint_of, same_arrays
from canter.testing.tasks import Faulty, Task
from canter.training import checkpoint

SEEDS = """
import signal, sys
from helpers import train_small
from canter.testing.tasks import Task

class Closing(Task):
    def close(self):
        print("closed")

for seed in range(2):
    stop = lambda row, run: signal.raise_signal(int(sys.argv[2]))
    train_small("dqn", Closing, out=f"{sys.argv[1]}/{seed}", callback=stop, log_every=32)
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_end_saves_and_closes_and_then_ends_the_process(number, tmp_path):
    as_usual = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # also under nohup
    result = run_python("-c", SEEDS, tmp_path, int(number), preexec_fn=as_usual)
    assert (result.returncode, result.stdout.split()[0]) == (-number, "closed")
    assert [folder.name for folder in tmp_path.iterdir()] == ["0"]
    assert read_header(tmp_path / "0" / "checkpoint.safetensors", "checkpoint")["steps"] == 32


def test_a_signal_does_not_wait_for_an_evaluation_and_resuming_makes_up_for_it(tmp_path):
    class Slow(Task):
        observation_space, signals = Drift.observation_space, 1

        def move(self, action):
            if Slow.signals:
                Slow.signals -= 1
                signal.raise_signal(signal.SIGINT)
            return super().move(action)

    options = {"eval_env": Slow, "eval_every": 64, "steps": 128, "log_every": 64}
    run = train_small("dqn", Drift, out=tmp_path / "stopped", **options)
    assert (run.interrupted, run.steps, run.metrics) == (True, 64, [])
    resumed = canter.resume(run.path, env=Drift, eval_env=Slow, progress=False)
    unbroken = train_small("dqn", Drift, out=tmp_path / "unbroken", **options)
    assert resumed.metrics == unbroken.metrics
    assert same_arrays(checkpoint_of(resumed.path), checkpoint_of(unbroken.path))


def test_a_save_that_has_begun_outlasts_a_second_ctrl_c(tmp_path, monkeypatch):
    def impatient(*arguments, save=checkpoint.save):
        if arguments[2].steps:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        save(*arguments)

    monkeypatch.setattr(checkpoint, "save", impatient)
    run = train_small("dqn", Task, out=tmp_path, checkpoint_every=32, log_every=32)
    assert (
        read_header(tmp_path / "checkpoint.safetensors", "checkpoint")["steps"] == run.steps == 32
    )


class Exiting(Task):
    def move(self, action):
        self.total = getattr(self, "total", 0) + 1
        return sys.exit(3) if self.total == 50 else super().move(action)


@pytest.mark.parametrize("with_folder", [True, False])
@pytest.mark.parametrize(
    ("env", "error"),
    [
        (partial(Faulty, "reward", 50), canter.CanterError),
        (partial(Clockwork, fault="reward"), canter.CanterError),
        (Exiting, SystemExit),
    ],
    ids=["NaN", "NaN when compiled", "exit"],
)
def test_a_failing_environment_costs_nothing_that_was_learned(env, error, with_folder, tmp_path):
    with pytest.raises(error) as failure:
        train_small("dqn", env, n_envs=1, train_freq=1, out=tmp_path if with_folder else None)
    run = failure.value.run
    assert (run.steps, run.policy.batched.weights.steps[1]) == (49, 49)
    assert pickle.loads(pickle.dumps(failure.value)).run is None
    if with_folder:
        assert read_header(tmp_path / "checkpoint.safetensors", "checkpoint")["steps"] == 49


def ends_when_told(start):
    """The exit code of a process that is started and then terminated."""
    if start == "exec":
        (process := subprocess.Popen(["sleep", "20"])).terminate()
        return process.wait()
    process = multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,))
    process.start()
    process.terminate()
    process.join()
    return process.exitcode


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["exec", "fork"])
def test_a_process_that_an_environment_starts_can_be_terminated(start):
    import cloudpickle

    class Starting(Task):
        def start(self):
            assert ends_when_told(start) == -signal.SIGTERM

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with EnvFactory(Starting) as source, deferred_signals():
        for workers in (0, 1):
            assert source.vec_env(1, workers).reset(0).rows == 1
