"""What `train` and `resume` share on the way to the loop."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from canter.algos.registry import REGISTRY
from canter.core.agent import Algorithm, Online
from canter.core.errors import OptionError
from canter.core.fingerprints import fingerprint
from canter.core.interrupts import deferred_signals
from canter.core.keywords import refuse_markers
from canter.core.options import refuse_unknown
from canter.core.paths import as_path
from canter.core.spec import Spec
from canter.data.dataset import Dataset
from canter.data.loading import load_dataset
from canter.envs.probe import reports_cost
from canter.envs.source import Source
from canter.run import limits
from canter.run.assembly import Assembly
from canter.run.assembly_offline import OfflineAssembly
from canter.run.assembly_online import OnlineAssembly
from canter.run.config import Config, Settings
from canter.run.devices import Devices
from canter.run.evaluation import Evaluator
from canter.run.loop import Loop
from canter.run.policy import Policy
from canter.run.result import Run
from canter.run.runtime import Stream, debugging, derived_seed
from canter.run.storage import named


def check_inputs(algorithm: type[Algorithm], env: Any, data: Any, callback: Any) -> None:
    name = algorithm.about.name
    takes_data = not issubclass(algorithm, Online) or "data" in algorithm.about.needs
    if takes_data and data is None:
        raise OptionError(f"{name} learns from a data set. Give one as data= (or --data).")
    if not takes_data and not algorithm.with_data and data is not None:
        readers = [other for other in REGISTRY if "data" in REGISTRY[other].about.needs]
        online = [other for other in readers if issubclass(REGISTRY[other], Online)]
        online += [other for other in REGISTRY if REGISTRY[other].with_data]
        raise OptionError(
            f"{name} collects its own experience, and takes no data. These do both: "
            f"{', '.join(online)}. These learn from data, and init= carries their policy on: "
            f"{', '.join(other for other in readers if other not in online)}."
        )
    if issubclass(algorithm, Online) and env is None:
        raise OptionError(f"{name} needs an environment to train on.")
    if callback is not None and not callable(callback):
        raise OptionError(f"callback must be a function of (row, run), not {callback!r}.")


def open_data(data: Any, data_kwargs: Any) -> Dataset | None:
    if not isinstance(data_kwargs, dict | None):
        raise OptionError(f"data_kwargs must be a dict, not {data_kwargs!r}.")
    if isinstance(data, Dataset | None):
        if data_kwargs:
            raise OptionError("data_kwargs go with the path or id of a data set, given as data.")
        return data
    refuse_markers("data_kwargs", data_kwargs)
    refuse_unknown(data_kwargs or {}, load_dataset.__kwdefaults__ or {}, "load_dataset")
    return load_dataset(data, **data_kwargs or {})


def name_of_data(data: Any) -> str | None:
    """A path is made absolute, so that the run resumes from any folder."""
    if isinstance(data, Dataset | None):
        return None if data is None else "<a Dataset>"
    return str(Path.resolve(as_path(data))) if as_path(data).exists() else str(data)


def digests_of(
    code: dict[str, Any], dataset: Dataset | None, start: Policy | None
) -> dict[str, str]:
    """What tells these inputs from others of the same names, by `train`'s keyword."""
    nameless = {k: x for k, x in code.items() if not isinstance(x, str | type | None)}
    found = {keyword: fingerprint(x) for keyword, x in nameless.items()}
    found |= {} if dataset is None else {"data": fingerprint(dataset._digest())}
    return found | ({} if start is None else {"init": fingerprint(named(start._weights))})


def assemble(
    stack: ExitStack,
    algo: Algorithm,
    settings: Settings,
    source: Source | None,
    dataset: Dataset | None,
    bounds: Any,
    backend: str,
    ray_address: str | None,
    earlier: Spec | None,
    steps_done: int = 0,
) -> Assembly:
    """`earlier` is the spec of the weights that the run goes on from, if there are any."""
    limits.check_given(algo)
    if ray_address is not None and not settings.collectors:
        raise OptionError("ray_address says where collectors run. Set collectors to 1 or more.")
    devices = Devices(settings.device, settings.world_size)
    stack.enter_context(devices.in_use())
    if settings.debug:
        stack.enter_context(debugging())
    if isinstance(algo, Online):
        assert source is not None
        origins = None if earlier is None else earlier.origins
        where = backend, ray_address, steps_done
        return OnlineAssembly(algo, settings, devices, source, dataset, bounds, *where, origins)
    assert dataset is not None
    return OfflineAssembly(algo, settings, devices, dataset, source, bounds, backend, earlier)


def make_evaluator(
    stack: ExitStack, assembly: Assembly, source: Source | None, eval_env: Any, config: Config
) -> Evaluator | None:
    settings = config.settings
    if not settings.eval_every or source is None:
        return None
    actor = assembly.actor
    unprobed = eval_env is not None or not isinstance(actor.algo, Online)
    if eval_env is not None:
        training = source
        keywords = config.origin.keywords_for(eval_env, None)
        source = stack.enter_context(Source(eval_env, keywords, training.preprocess))
        source.spec = source.spec.ordered_as(training.spec)
        training.spec.check_fits(source.spec, "eval_env")
        if isinstance(actor.algo, Online) and source.shares_instance_with(training):
            raise OptionError("eval_env is the instance that is training. Make a second one.")
    seed = derived_seed(settings.seed, Stream.EVALUATION)
    evaluator = Evaluator(source, settings.eval_episodes, seed, settings.max_episode_steps)
    limited = actor.algo.cost_limit is not None
    if limited and unprobed and not reports_cost(evaluator.pool, source.spec, actor.rule, seed):
        limits.refuse_without_cost("the environment" if eval_env is None else "eval_env")
    return evaluator


def finish(loop: Loop, started: float, compile_seconds: float) -> Run:
    loop.run.compile_seconds = compile_seconds
    with deferred_signals() as signalled:
        for _ in loop.turns(signalled):
            pass
    run = loop.run
    run.seconds = time.perf_counter() - started
    return run
