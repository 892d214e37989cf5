import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from canter.algos.registry import find
from canter.testing.subject import Subject

TESTS = Path(__file__).parent


def those_of(algo, options):
    return Subject(find(algo)).those_of(options)


def needs(algo, what):
    return Subject(find(algo)).needs(what)


def train_small(algo, env, **options):
    return Subject(find(algo)).train(env, **options)


def as_needed(algo, env, **keywords):
    return Subject(find(algo)).as_needed(env, **keywords)


def close_arrays(first, second):
    """But for rounding, which Adam magnifies where a gradient is near zero."""
    assert first.keys() == second.keys()
    return all(np.allclose(first[name], second[name], rtol=1e-3, atol=1e-4) for name in first)


def start_python(*arguments, variables=None, **keywords):
    """A new interpreter that can import the test modules, and compiles as a user's does."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | {"PYTHONPATH": str(TESTS), "XLA_FLAGS": ""} | (variables or {})
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, **pipes | keywords)


def run_python(*arguments, **keywords):
    process = start_python(*arguments, **keywords)
    out, err = process.communicate(timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)
