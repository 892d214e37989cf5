"""Whatever Canter's own parsers are given, they give a result or a `CanterError`."""

import json
import shutil
from contextlib import suppress

import pytest
from helpers import TESTS
from hypothesis import given, settings
from hypothesis import strategies as st

import canter
from canter.cli.importers import openrl, zoo
from canter.cli.importers.expressions import read_expression
from canter.cli.inputs import read_config, read_literal, split_values
from canter.experiments.grid import read_seeds
from canter.experiments.manifest import Manifest
from canter.experiments.tuning.search import read_space
from canter.system.files import read_arrays, read_header, write_arrays

STORED = TESTS / "stored" / "format-1"
LOOSE = str.maketrans("", "", ", ")
many = settings(max_examples=150)
refused = suppress(canter.CanterError)

plain = st.sampled_from([None, True, -1, 0, 1, 3, 0.5, 1e300, 10**30, "", "auto", "lin_x", "é\0"])
values = st.recursive(
    plain,
    lambda x: st.lists(x, max_size=2) | st.dictionaries(st.sampled_from(["pi", "kind", "type"]), x),
    max_leaves=3,
)


def soup(*tokens):
    return st.lists(st.sampled_from(tokens), max_size=12).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


def spoiled(tree, data):
    """With one value, at any depth, replaced or removed."""
    if not (isinstance(tree, dict) and tree):
        return data.draw(values)
    key, fate = data.draw(st.sampled_from(sorted(tree))), data.draw(st.integers(0, 5))
    rest = {name: value for name, value in tree.items() if name != key}
    return rest | {key: spoiled(tree[key] if fate > 1 else None, data)} if fate else rest


@many
@given(
    st.sampled_from(["yaml", "toml", "json"]),
    soup(
        *"a1[]{}\n\t\0,='\"-?",
        ": ",
        "&x ",
        "*x",
        "<<",
        "!!int ",
        "!!set ",
        "!!timestamp ",
        "2026-13-01",
        "1e9",
    ),
)
def test_config_files(folder, suffix, text):
    (file := folder / f"c.{suffix}").write_text(text)
    with refused:
        assert all(isinstance(key, str) for key in read_config(file))


@many
@given(soup(*"a1.,()[]{}=:-*'\0 ", "dict(", "nn.", "lambda", "1e999", "None"))
def test_expressions_and_values(text):
    assert sorted("".join(split_values(text)).translate(LOOSE)) == sorted(text.translate(LOOSE))
    read_literal(text)
    with refused:
        read_expression("policy_kwargs", text)


@many
@given(soup(*"019-,. e", "..", "log:", "nan", "inf", "9" * 40))
def test_seeds_and_ranges(text):
    with refused:
        seeds = read_seeds(text)
        assert 0 < len(set(seeds)) == len(seeds)
    start = type("Start", (), {"algo": None, "settings": None})
    with refused:
        found = read_space({"x": text}, lambda options: start)["x"]
        assert found.low < found.high


ZOO_KEYS = """n_timesteps policy policy_kwargs normalize train_freq ent_coef noise_type noise_std
env_wrapper env_kwargs frame_stack exploration_fraction learning_rate"""


@many
@given(
    st.sampled_from(sorted(zoo.SHARED)),
    st.dictionaries(st.sampled_from(ZOO_KEYS.split()), values, max_size=2),
    values,
)
def test_zoo_entries(algo, entry, widths):
    for one in (entry, {"policy_kwargs": {"net_arch": widths}}):
        with refused:
            assert zoo.translate(one, algo, "Task-v0").config["algo"] == algo


@many
@given(st.dictionaries(st.sampled_from(sorted(openrl.OpenRL.model_fields)), values, max_size=2))
def test_openrl_settings(theirs):
    with refused:
        assert openrl.translate(theirs, None, None).config["preset"] == "none"


@many
@given(st.sampled_from(["sac", "qmix"]), st.data())
def test_the_header_of_a_policy(folder, algo, data):
    file = STORED / algo / "latest.safetensors"
    header = spoiled(read_header(file, "policy"), data)
    write_arrays(folder / "policy", "policy", header, read_arrays(file, "policy"))
    with refused:
        assert isinstance(canter.load(folder / "policy"), canter.Policy)


@many
@given(st.data())
def test_the_header_of_a_data_set(folder, data):
    file = STORED / "circling.data"
    header = spoiled(read_header(file, "data set"), data)
    write_arrays(folder / "data", "data set", header, read_arrays(file, "data set"))
    with refused:
        assert canter.load_dataset(folder / "data").n_transitions


@given(st.data())
def test_the_files_that_a_report_reads(folder, data):
    run = shutil.copytree(STORED / "ppo_pid", folder / "run", dirs_exist_ok=True)
    file = run / data.draw(st.sampled_from(["config.json", "metrics.jsonl"]))
    first = json.JSONDecoder().raw_decode(file.read_text())[0]
    file.write_text(json.dumps(spoiled(first, data)) + "\n")
    with refused:
        assert canter.report(run).summary


@many
@given(st.data())
def test_the_list_of_a_sweep(folder, data):
    stored = json.loads((STORED / "sweep.many" / "sweep.json").read_text())
    (path := folder / "sweep").mkdir(exist_ok=True)
    (path / "sweep.json").write_text(json.dumps(spoiled(stored, data)))
    with refused, Manifest.opened(path, "sweep.json", stored["given"], {}, False) as manifest:
        assert all(run["status"] == "finished" for run in manifest.runs.values())
