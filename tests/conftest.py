import gc
import os
import signal
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("canter.testing.guarantees")

# Tests, and the commands that they start, share a compilation cache apart from the user's own.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "xdg")

# A shell starts a background job with Ctrl-C ignored, and a run leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime themselves

# Most of a test's time is compiling, so trade the code's speed for the compiler's.
# Processes that tests start go without these flags, as a user's do.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE"
    " --xla_cpu_parallel_codegen_split_count=1"  # the other cores have tests of their own
)
if version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
gc.set_threshold(50_000, 20, 100)  # tracing makes millions of short-lived objects

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _optimiser(request, monkeypatch):
    """A run of thousands of updates gains more from the optimiser than compiling with it costs."""
    if request.node.get_closest_marker("optimised"):
        options = {"xla_backend_optimization_level": 1}
        monkeypatch.setattr("canter.jaxutil.devices.compiler_options", lambda platform: options)
