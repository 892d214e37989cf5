"""What was stored in each format opens whole. Never regenerate it: write a migration."""

import json
import shutil
from collections import Counter

import jax
import numpy as np
import pytest
from helpers import TESTS

import canter
from canter.algos.registry import find
from canter.cli.inputs import read_config
from canter.engine.builders.online import OnlineBuilder
from canter.runs.config import resolve
from canter.runs.migration.format_1 import renamed
from canter.system.files import read_arrays


def every(pattern, part=lambda path: path):
    paths = sorted(map(part, TESTS.glob(f"stored/{pattern}")))
    assert paths
    return pytest.mark.parametrize("stored", paths, ids=lambda p: f"{p.parent.name}-{p.name}")


every_stored_run = every("*/*/expected.json", lambda path: path.parent)


@every_stored_run
def test_its_policy_acts_as_it_did(stored):
    policy = canter.load(stored)
    for obs, action, value in json.loads((stored / "expected.json").read_text()):
        state = np.concatenate(list(obs.values())) if isinstance(obs, dict) else None
        assert policy.value(obs, state=state) == pytest.approx(value, abs=1e-4)
        assert policy.act(obs) == pytest.approx(action, abs=1e-4)


@pytest.mark.slow
@every_stored_run
def test_it_resumes_with_every_array_in_its_place(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "run")
    before = read_arrays(folder / "checkpoint.safetensors", "checkpoint")
    data = stored.with_name("circling.data") if stored.name == "td3_bc" else None
    run = canter.resume(folder, data=data, progress=False)
    assert [row["step"] for row in run.metrics] == [32, 64, 96, 128]
    stored_options = json.loads((stored / "config.json").read_text())
    for name in ("norm_obs", "norm_reward", "learning_rate", "net_arch", "batch_size"):
        assert run.config[name] == stored_options[name]
    after = read_arrays(folder / "checkpoint.safetensors", "checkpoint")
    assert {renamed(run.config["algo"], name) for name in before} <= after.keys()


@pytest.mark.slow
@every("*/renamed/*/config.json", lambda path: path.parent)
def test_a_checkpoint_whose_arrays_have_other_names_today_is_restored_whole(stored, tmp_path):
    class Restored(Exception):
        pass

    def stop_before_compiling(self, state, rollout_state, is_resumed):
        raise Restored(jax.tree.leaves((state, rollout_state)))

    folder = shutil.copytree(stored, tmp_path / "run")
    data = canter.load_dataset(stored.with_name("cartpole.data")) if stored.name == "gail" else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnlineBuilder, "build", stop_before_compiling)
        with pytest.raises(Restored) as restored:
            canter.resume(folder, data=data, progress=False)
    found = Counter(np.asarray(x).tobytes() for x in restored.value.args[0])
    before = read_arrays(stored / "checkpoint.safetensors", "checkpoint")
    unchanged = (x for name, x in before.items() if not name.startswith(("normalizer", "replay")))
    assert Counter(x.tobytes() for x in unchanged) <= found


@every("*/policies/*.json")
def test_a_policy_whose_options_have_changed_their_meaning_acts_as_it_did(stored):
    policy = canter.load(stored.with_suffix(".safetensors"))
    for obs, action, explored, value in json.loads(stored.read_text()):
        policy.reset(seed=0)
        assert policy.value(obs) == pytest.approx(value, rel=1e-4, abs=1e-4)
        assert policy.act(obs) == pytest.approx(action, abs=1e-4)
        assert policy.act(obs, explore=True) == pytest.approx(explored, abs=1e-4)


@every_stored_run
def test_its_config_trains_with_the_settings_that_it_had(stored):
    before = json.loads((stored / "config.json").read_text())
    given = read_config(stored / "config.json")
    algorithm = find(given["algo"])
    options = {name: given[name] for name in algorithm.model_fields if name in given}
    now = resolve(algorithm, options, None, given["preset"], bounded=False)[0]
    dumped = now.model_dump(mode="json")
    assert {name: dumped[name] for name in before.keys() & dumped.keys()}.items() <= before.items()
    assert now.images == "pixels"


@every("*/*.data")
def test_a_data_set_holds_what_it_held(stored):
    arrays = canter.load_dataset(stored).arrays()
    for name, expected in json.loads(stored.with_suffix(".json").read_text()).items():
        np.testing.assert_array_equal(arrays[name], expected)


@every("*/sweep.many")
def test_a_sweep_knows_what_it_had_finished(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "sweep")
    manifest = json.loads((folder / "sweep.json").read_text())
    sweep = canter.sweep("dqn", seeds=[0], out=folder, progress=False, **manifest["given"])
    assert [run.return_mean for run in sweep.runs] == [
        run["return_mean"] for run in manifest["runs"].values()
    ]
    assert canter.report(sweep).summary[0]["returns"] == [sweep.runs[0].return_mean]


@every("*/sweep.many")
def test_a_new_seed_of_a_sweep_gets_the_defaults_that_the_others_had(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "sweep")
    given = json.loads((folder / "sweep.json").read_text())["given"]
    for seeds in ([0], [0, 1]):  # the first call rewrites the list of runs
        canter.sweep("dqn", seeds=seeds, out=folder, parallel="batch", progress=False, **given)
    old, new = (json.loads((folder / f"dqn-seed{n}/config.json").read_text()) for n in (0, 1))
    assert {name for name in old if old[name] != new[name]} <= {"seed", "format", "versions"}
    assert [entry["seeds"] for entry in canter.report(folder).summary] == [[0, 1]]


@every("*/search.many")
def test_a_search_knows_its_trials(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "search")
    best = read_config(folder / "best.yaml")
    given = json.loads((folder / "tune.json").read_text())["given"]
    tuning = canter.tune(trials=2, out=folder, progress=False, **given)
    assert (len(tuning.trials), tuning.config) == (2, best)
