import json
import sys

import pytest
from helpers import run_python

SMALL = ["--preset=none", "--set=net_arch=[16]", "--steps=100", "--set=eval_episodes=1"]
TABLE = "x;Gear;profit;over;note\n" + "".join(f"{i};{i % 2};2;{i % 10 == 9};a\n" for i in range(40))
NAMED = [
    "--column=obs=x",
    "--column",
    "action=gear",
    "--column=reward=profit",
    "--column=done=over",
]


@pytest.mark.slow
def test_a_table_is_summarised_trained_on_and_resumed(canter_command, tmp_path):
    (tmp_path / "log.csv").write_text(TABLE)
    status, out, err = canter_command("data", "log.csv", *NAMED)
    assert (status, err) == (0, "")
    for part in ("4 (0 terminated, 4 cut short)", "20 ± 0", "note", "Assumed", "never change"):
        assert part in out
    settled = [*NAMED, "--endings=terminated", "--action-space=3", "--json"]
    facts = json.loads(canter_command("data", "log.csv", *settled)[1])
    assert (facts["n_terminal"], facts["action_space"], facts["notes"]) == (4, "Discrete(3)", [])

    _, out, _ = canter_command("train", "bc", "--data=log.csv", "--out=run", *settled, *SMALL)
    assert (json.loads(out)["updates"], json.loads(out)["return_mean"]) == (100, None)
    assert "Held-out action error" in canter_command("resume", "run", "--steps=200")[1]
    assert canter_command("train", "bc", "--config=run/config.json", "--out=again")[0] == 0
    assert "trained without an environment" in canter_command("eval", "run")[2]


@pytest.mark.slow
def test_record_merge_and_train_under_a_limit(canter_command, tmp_path):
    canter_command("train", "td3", "PointCircle-v0", "--out=run", "--set=learning_starts=9", *SMALL)
    record = ["record", "run", "--episodes=2"]
    assert "Saved in a.data" in canter_command(*record, "--out=a.data")[1]
    before = (tmp_path / "a.data").read_bytes()
    status, _, err = canter_command(*record, "--out=a.data", "--seed=5")
    assert (status, (tmp_path / "a.data").read_bytes()) == (2, before)
    assert "--overwrite" in err
    canter_command(*record, "--out=b-v0", "--format=minari", "--explore", "--set=action_noise=1")
    facts = json.loads(canter_command("data", "a.data", "b-v0", "--out=both", "--json")[1])
    assert (facts["n_transitions"], facts["n_episodes"], facts["path"]) == (800, 4, "both")

    train = ["train", "bc_safe", "PointCircle-v0", "--data=both", "--out=safe", *SMALL]
    assert "is within the cost limit" in canter_command(*train, "--cost-limit=2000")[1]
    assert json.loads(canter_command("eval", "safe", "--json")[1])["within_limit"] is True


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_run_that_ends_over_its_limit_says_so(canter_command):
    _, out, _ = canter_command("train", "dqn", "tasks:Counter", "--cost-limit=5", *SMALL)
    assert "The policy is over the cost limit: an episode costs 6, and the limit is 5." in out


def test_a_missing_extra_gives_the_install_line(canter_command, tmp_path, monkeypatch):
    (tmp_path / "d.h5").write_bytes(b"\x89HDF\r\n")
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert 'pip install ".[data]"' in canter_command("data", "d.h5")[2]


def test_a_summary_does_not_load_jax(tmp_path):
    (tmp_path / "log.csv").write_text(TABLE)
    result = run_python("-X", "importtime", "-m", "canter", "data", tmp_path / "log.csv", *NAMED)
    assert "Episodes" in result.stdout
    assert "jax" not in result.stderr
