"""Canter: deep reinforcement learning on JAX, for Gymnasium and PettingZoo environments."""

from importlib import metadata as _metadata

import lazy_loader as _lazy

from canter.envs import tasks as _tasks

# Names are imported on first use, so that `canter --help` and worker processes do not load JAX.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
__version__ = _metadata.version("canter")

_tasks.register()
