"""`canter export`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import canter
from canter.cli.inputs import read_pairs
from canter.core.errors import StorageError


def export(
    path: Path,
    out: Path,
    overwrite: bool,
    sets: list[str] | None,
    loading: dict[str, Any],
    as_json: bool,
) -> None:
    if out.exists() and not overwrite:
        raise StorageError(f"{out} exists already. Choose another name, or give --overwrite.")
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not the result
        result = canter.load(path, **read_pairs(sets, "--set") | loading).export(
            out, overwrite=overwrite
        )
    sides = {"inputs": result.inputs, "outputs": result.outputs}
    if as_json:
        ports = {
            side: {n: port._asdict() for n, port in own.items()} for side, own in sides.items()
        }
        print(json.dumps(ports | {"largest_error": result.largest_error, "path": str(out)}))
        return
    for side, own in sides.items():
        print(f"{side.title()}:")
        for name, port in own.items():
            print(f"  {name}: {port.dtype}[{', '.join(map(str, ('batch', *port.shape)))}]")
    print(f"ONNX Runtime gives the policy's actions. Saved in {out}")
