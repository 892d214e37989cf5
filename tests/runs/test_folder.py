import json
import pickle
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest
from helpers import train_small
from tasks import Counter
from tensorboardX.proto.event_pb2 import Event

import canter
from canter.system.files import read_arrays, read_header, write_arrays
from canter.testing.subject import stop_at
from canter.testing.tasks import Bounded, Task, numpy_rule


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    options = {"eval_every": 64, "log_every": 32, "env_kwargs": {"ending": "truncated"}}
    return train_small("dqn", Counter, out=tmp_path_factory.mktemp("run"), **options)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.path, tmp_path / "copy")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


def test_the_config_and_the_metrics(finished, folder):
    config = json.loads((folder / "config.json").read_text())
    assert config == finished.config
    assert (config["format"], config["env"], config["gamma"]) == (2, "tasks:Counter", 0.99)
    assert config["versions"]["canter"] == canter.__version__
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == finished.metrics


def test_the_tensorboard_events(folder):
    (file,) = folder.glob("events.out.tfevents.*")
    data, tag, scores = file.read_bytes(), "eval/return", []
    while data:
        (length,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        scores += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    assert scores == [(64, 3), (128, 3), (192, 3)]


def test_the_report_stands_alone_and_keeps_users_text_as_text(tmp_path):
    markup = "<script>alert(1)</script>"
    train_small("dqn", lambda note: Counter(), env_kwargs={"note": markup}, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert {link[:10] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image"}
    assert {"Return", "Cost", "loss/q"} <= set(re.findall("<figcaption>(.*?)<", page))


def test_the_best_policy_is_the_one_that_scored_best(tmp_path):
    class Scripted(Task):
        scores = iter([1, 5, 2, 0, 3, 0])  # the zeros are random play's, at the end of each run

        def move(self, action):
            return next(self.scores), True, False

    options = {"eval_env": Scripted, "eval_every": 64, "eval_episodes": 1}
    train_small("dqn", Task, out=tmp_path, **options)
    canter.resume(tmp_path, steps=256, env=Task, eval_env=Scripted, progress=False)
    steps = [
        canter.load(tmp_path, which=which).batched.weights.steps[1] for which in ("best", "latest")
    ]
    assert steps == [128, 256]


def test_a_folder_is_not_overwritten_unasked(folder):
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    with pytest.raises(canter.CanterError, match="already holds a run"):
        train_small("dqn", Counter, out=folder)
    with pytest.raises(canter.CanterError, match="does not take"):
        train_small("sac", Counter, out=folder, overwrite=True)
    assert contents(folder) == before
    train_small("dqn", Counter, out=folder, overwrite=True)
    assert contents(folder)["notes.txt"] == b"mine"
    assert "best.safetensors" not in contents(folder)


def test_two_runs_cannot_share_a_folder(tmp_path):
    def intrude(row, run):
        with pytest.raises(canter.CanterError, match="Another run is writing"):
            train_small("dqn", Task, out=tmp_path, overwrite=True)
        with pytest.raises(canter.CanterError, match="Another run is writing"):
            canter.resume(tmp_path, env=Task)
        return False

    assert train_small("dqn", Task, out=tmp_path, callback=intrude).steps == 4


def test_resume_drops_the_rows_after_the_checkpoint_and_keeps_env_kwargs(finished, folder):
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 224}\n{"step": 2')
    run = canter.resume(folder, steps=256, trust=True, progress=False)
    assert [row["step"] for row in run.metrics] == list(range(32, 257, 32))
    assert run.config["env_kwargs"] == {"ending": "truncated"}
    with pytest.raises(canter.CanterError, match="is at step 256 already"):
        canter.resume(folder, steps=100, trust=True)


class Harmless:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return Path.touch, (self.mark,)


@pytest.mark.parametrize("name", ["latest.safetensors", "checkpoint.safetensors"])
@pytest.mark.parametrize("damage", ["pickle", "cut", "empty", "newer", "swapped", "missing array"])
def test_a_damaged_file_is_refused_and_nothing_in_it_runs(folder, name, damage):
    file, mark = folder / name, folder / "ran"
    kind = "policy" if "latest" in name else "checkpoint"
    header, arrays = read_header(file, kind), read_arrays(file, kind)
    cause = "is damaged"
    if damage == "newer":
        write_arrays(file, kind, header | {"format": 3}, arrays)
        cause = "Upgrade Canter"
    elif damage == "swapped":
        write_arrays(file, kind, header | {"kind": "data set"}, arrays)
        cause = f"holds a data set, not a {kind}"
    elif damage == "missing array":
        write_arrays(file, kind, header, {n: x for n, x in arrays.items() if n != "updates"})
        cause = "no array 'updates'"
    else:
        cut = file.read_bytes()[:-10]
        file.write_bytes({"pickle": pickle.dumps(Harmless(mark)), "cut": cut, "empty": b""}[damage])
    before = contents(folder)
    with pytest.raises(canter.CanterError, match=cause):
        canter.load(folder) if kind == "policy" else canter.resume(folder, env=Counter)
    assert contents(folder) == before


def test_stored_names_are_imported_only_when_trusted(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_rule.py").write_text("from canter.testing.tasks import numpy_rule as rule\n")
    out = tmp_path / "run"
    train_small("sac", Bounded, bounds="own_rule:rule", out=out, callback=stop_at(60))
    del sys.modules["own_rule"]
    with pytest.raises(canter.CanterError, match="bounds from your own code, 'own_rule:rule'"):
        canter.load(out)
    with pytest.raises(canter.CanterError, match="bounds from your own code"):
        canter.resume(out, env=Bounded)
    with pytest.raises(canter.CanterError, match="env from your own code"):
        canter.resume(out, bounds=numpy_rule)
    assert "own_rule" not in sys.modules
    assert canter.load(out, trust=True).act([0.9, -0.9])[1] == 10.25
    assert canter.resume(out, trust=True, progress=False).steps == 192


def test_a_rule_without_a_name_has_to_be_passed_again(tmp_path):
    train_small("sac", Bounded, bounds=lambda obs: numpy_rule(obs), out=tmp_path)
    with pytest.raises(canter.CanterError, match="cannot be imported by name"):
        canter.load(tmp_path, trust=True)


def test_what_is_no_run_folder(tmp_path):
    for call in (canter.load, canter.resume):
        with pytest.raises(canter.CanterError, match="is not a run folder"):
            call(tmp_path)
    with pytest.raises(canter.CanterError, match="There is no policy at"):
        canter.load(tmp_path / "absent")
