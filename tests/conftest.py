import os
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("canter.testing.guarantees")

# Tests, and the commands that they start, share a compilation cache apart from the user's own.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "xdg")

# Most of a test's time is compiling, and this halves it. Processes that tests start go without.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
