import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import canter
from canter.cli.inputs import read_config, read_pairs

EXPECTED = {"learning_rate": 0.001, "net_arch": [8, 8], "env_kwargs": {"Name": "café"}}
ALIAS_BOMB = b"m0: &m0 {a: 1}\n" + b"".join(
    b"m%d: &m%d {<<: [*m%d, *m%d]}\n" % (n + 1, n + 1, n, n) for n in range(60)
)
CLEAN = {
    "toml": 'learning_rate = 1e-3\nnet_arch = [8, 8]\n[env_kwargs]\nName = "café"\n',
    "yaml": "learning_rate: 1e-3\nnet_arch: [8, 8]\nenv_kwargs:\n  Name: café\n",
    "json": json.dumps(EXPECTED, indent=1, ensure_ascii=False),
}


@pytest.mark.parametrize("suffix", CLEAN)
def test_a_config_file_clean_and_as_people_save_it(suffix, tmp_path):
    text = CLEAN[suffix]
    untidy = "\ufeff" + text.replace("learning_rate", "Learning-Rate").replace("\n", "\r\n\r\n")
    for name, content in ((f"a.{suffix}", text), (f"b.{suffix.upper()}", untidy)):
        (tmp_path / name).write_bytes(content.encode())
        assert read_config(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.ini", b"gamma=1", "ends in .toml"),
        ("c.toml", b"gamma = 0,9", "line 1"),
        ("c.toml", b"gamma = 1\nGamma = 0", "gamma is given twice"),
        ("c.toml", "gamma = 1".encode("utf-16"), "save it as UTF-8"),
        ("c.json", b'{"gamma": 1, "gamma": 0}', "gamma is given twice"),
        ("c.json", b"[1]", "holds a list"),
        ("c.json", b"[" * 50_000, "nested more than 32 deep"),
        ("c.yaml", b"gamma: 1\ngamma: 0", "gamma is given twice"),
        ("c.yaml", b"a: &x [*x]", "aliases stand for more than"),
        ("c.yaml", ALIAS_BOMB, "aliases stand for more than"),
        ("c.yaml", b"a: " + b"[" * 50_000, "nested more than 32 deep"),
        ("c.toml", b"a = " + b"[" * 33 + b"]" * 33, "nested more than 32 deep"),
        ("c.yaml", b"a: !!bool maybe", "does not fit the !!tag"),
        ("c.yaml", b"a: !!python/name:os.getcwd", "could not determine a constructor"),
        ("c.yaml", b"#" * 100_001, "at most 100,000 bytes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_config_file(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(canter.CanterError, match=cause):
        read_config(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("10_000", 10_000),
        ("true", True),
        ("False", False),
        ("None", None),
        ("[64, 64]", [64, 64]),
        ("64,64", (64, 64)),
        ('{"kind": "exp"}', {"kind": "exp"}),
        ("no", "no"),
        ("8x8", "8x8"),
        ("a=b", "a=b"),
        ("print(1)", "print(1)"),
    ],
)
def test_values_on_the_command_line(text, value):
    assert read_pairs([f"key={text}"], "--set") == {"key": value}


@given(st.sampled_from(["gamma", "net_arch", "epsilon", "train_freq"]), st.text("019e.,-[]{}:\"'N"))
def test_any_text_is_an_option_or_a_clear_refusal(key, text):
    pairs = read_pairs([f"{key}={text}"], "--set")
    assert pairs.keys() == {key}
    with suppress(canter.CanterError):
        canter.algos.DQN(**pairs)
