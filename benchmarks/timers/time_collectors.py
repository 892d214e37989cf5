"""What a step costs to collect, to carry from a collector on Ray, and to learn from.

Usage: python -m timers.time_collectors WORKLOAD
"""

import json
import sys
import time
from collections import Counter
from typing import Any

from common.workloads import STEADY_FROM, WORKLOADS

import canter
from canter.engine.backends.host import HostBackend
from canter.engine.collectors.local import LocalCollector
from canter.engine.collectors.remote import RemoteCollectors

SHARE_OF_STEPS = 0.2


def costs(name: str, clocks: dict[type, tuple[str, Any]], **more: Any) -> dict[str, float]:
    """Seconds a step in one method of each class, by the clock given, once the run is steady."""
    workload, spent, marks = WORKLOADS[name], Counter[str](), []

    def watch(owner: type, method: str, clock: Any) -> Any:
        def watched(*arguments: Any) -> Any:
            started = clock()
            result = plain(*arguments)
            spent[method] += clock() - started
            return result

        plain = getattr(owner, method)
        setattr(owner, method, watched)
        return plain

    before = {owner: watch(owner, *how) for owner, how in clocks.items()}
    canter.train(
        workload.algo,
        workload.env,
        steps=int(SHARE_OF_STEPS * workload.steps),
        preset="none",
        backend="host",
        eval_every=0,
        progress=False,
        callback=lambda row, run: marks.append((run.steps, spent.copy())),
        **workload.options | more,
    )
    for owner, plain in before.items():
        setattr(owner, clocks[owner][0], plain)
    (first, early), (last, late) = marks[int(STEADY_FROM * len(marks))], marks[-1]
    return {method: (late[method] - early[method]) / (last - first) for method in late}


def main(name: str) -> None:
    wall = time.perf_counter
    here = costs(name, {LocalCollector: ("collect", wall), HostBackend: ("_learn", wall)})
    # The learner's own processor time, which leaves out its waiting.
    apart = costs(name, {RemoteCollectors: ("collect", time.process_time)}, collectors=1)
    result = {"collect": here["collect"], "learn": here["_learn"], "carry": apart["collect"]}
    print(json.dumps(result | {"finished": time.time()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
