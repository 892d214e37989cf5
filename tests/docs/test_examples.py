"""Each file in examples/ runs as it is, in a folder of its own, and does what it says."""

import os
import re
import shutil

import pytest
from helpers import TESTS, run_python

pytestmark = pytest.mark.slow

EXAMPLES = TESTS.parent / "examples"
LOWEST_RETURN = {
    "own_environment.py": 40,  # random play earns 36
    "outside_tracker.py": 150,
    "own_encoder.py": -0.25,
    "privileged_critic.py": -400,
    "jax_environment.py": -2,
    "own_algorithm.py": 100,
    "ppo_variant.py": 400,
}


def test_none_is_left_out():
    assert {file.name for file in EXAMPLES.glob("*.py")} == {
        *LOWEST_RETURN,
        "test_own_algorithm.py",
    }


@pytest.mark.parametrize("name", LOWEST_RETURN)
def test_it_learns(name, tmp_path):
    result = run_python(EXAMPLES / name, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    score = re.search(r"^(?:return|Best evaluation:) (\S+)", result.stdout, re.MULTILINE)
    assert float(score[1]) > LOWEST_RETURN[name]


def check_from_outside(folder, change, *arguments):
    shutil.copy(EXAMPLES / "test_own_algorithm.py", folder)
    (folder / "own_algorithm.py").write_text(
        change((EXAMPLES / "own_algorithm.py").read_text("utf-8")), "utf-8"
    )
    quick = {"PYTHONPATH": "", "XLA_FLAGS": os.environ["XLA_FLAGS"]}
    return run_python("-m", "pytest", *arguments, cwd=folder, variables=quick)


def test_the_contract_holds_for_the_algorithm_from_outside(tmp_path):
    result = check_from_outside(tmp_path, str)
    assert (result.returncode, "17 passed" in result.stdout) == (0, True), result.stdout


def test_the_contract_catches_one_that_ignores_endings_and_masks(tmp_path):
    def spoil(code):
        return code.replace("batch.discount", "self.gamma").replace("obs.mask is None", "True")

    result = check_from_outside(tmp_path, spoil, "-k", "each_kind_of_ending or masks_on_the_host")
    assert "2 failed" in result.stdout
