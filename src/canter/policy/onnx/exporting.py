"""`Policy.export`."""

import json
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import onnx

from canter.core.errors import ExportError
from canter.policy.batched import BatchedPolicy
from canter.policy.onnx.comparing import Wrap, largest_error
from canter.policy.onnx.decision import DecisionFunction, Named
from canter.policy.onnx.graph import Graph
from canter.policy.onnx.result import Export, Port
from canter.policy.onnx.translating import needed_by, translate, untranslated
from canter.system.files import FORMAT, check_replaceable, replacing

MARK = b"\x12\x06canter"  # the producer's name, as protobuf writes it


class _Untranslatable(ExportError):
    pass


def export(policy: BatchedPolicy, wrap: Wrap, path: Path, overwrite: bool) -> Export:
    """Write the model, once it acts as the `Policy` that `wrap` makes of `policy`."""
    check_replaceable(path, "ONNX model", overwrite, MARK)
    metadata, rule = policy.metadata, policy.rule
    if policy.algo.about.plans:
        raise ExportError(
            f"{metadata.algo} plans: it searches for each action, and so cannot be exported. "
            "Record it, clone the recording with bc, and export the clone."
        )
    obstacle = None if rule is None else rule.why_untraceable(1)
    try:
        decision = DecisionFunction(policy, bounds_given=obstacle is not None)
        model = _model(decision)
    except _Untranslatable:
        if rule is None or obstacle is not None:
            raise
        decision, obstacle = (
            DecisionFunction(policy, bounds_given=True),
            "an operation without a translation",
        )
        model = _model(decision)
    model.producer_name, model.producer_version = "canter", version("canter")
    facts = {
        "format": FORMAT,
        "algo": metadata.algo,
        "env": metadata.env,
        "bounds": metadata.bounds,
    }
    onnx.helper.set_model_props(model, {"canter": json.dumps(facts)})
    onnx.checker.check_model(model, full_check=True)
    content = model.SerializeToString()
    error = largest_error(content, decision, wrap)
    with replacing(path) as partial:
        partial.write_bytes(content)
    if obstacle is not None:
        warnings.warn(
            f"The bounds rule {metadata.bounds} cannot be traced ({obstacle}), so the model takes "
            "its results as the inputs lower and upper.",
            stacklevel=4,
        )
    return Export(path, _ports(model.graph.input), _ports(model.graph.output), error)


def _model(decision: DecisionFunction) -> onnx.ModelProto:
    """`memory` holds a 1, and then the arrays that are remembered. So zeros start an episode."""
    inputs, outputs, kept = decision.inputs(), decision.outputs(), _memory_indices(decision)
    edges = np.cumsum([1, *(decision.carried[index].size for index in kept)])
    if kept:
        inputs["memory"] = outputs["next_memory"] = Port((int(edges[-1]),), "float32")

    def decide(given: Named) -> Named:
        carried = [*map(jnp.asarray, decision.carried)]
        if not kept:
            return decision(given, carried, True)[0]
        started, *parts = jnp.split(given["memory"], edges[:-1])
        for index, part in zip(kept, parts, strict=True):
            carried[index] = part.reshape(carried[index].shape).astype(carried[index].dtype)
        actions, after = decision(given, carried, started == 0)
        parts = [after[index].ravel().astype(jnp.float32) for index in kept]
        return actions | {"next_memory": jnp.concatenate([jnp.ones(1), *parts])}

    graph = Graph(inputs, decision.origins)
    results = translate(graph, decide, graph.inputs)
    if missing := untranslated(graph, results):
        raise _Untranslatable(
            f"This policy cannot be exported: it uses JAX's {', '.join(missing)} in a way that "
            "Canter cannot translate to ONNX."
        )
    return graph.model(results, outputs, decision.for_critics())


def _memory_indices(decision: DecisionFunction) -> list[int]:
    """Find the carried arrays that reach an action, now or later, unlike a critic's or
    exploration's.
    """
    names = [f"carried/{index}" for index in range(len(decision.carried))]
    if not names:
        return []
    carried = {n: Port(x.shape, x.dtype.name) for n, x in zip(names, decision.carried, strict=True)}
    graph = Graph(decision.inputs() | carried, decision.origins)
    actions, after = translate(
        graph, decision, graph.inputs, [graph.inputs[n] for n in names], False
    )
    kept: list[int] = []
    while True:
        needed = needed_by(graph, (actions, [after[index] for index in kept]))
        before, kept = kept, [index for index, name in enumerate(names) if name in needed]
        if kept == before:
            return kept


def _ports(declared: Any) -> dict[str, Port]:
    def port(tensor: Any) -> Port:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return Port(tuple(size.dim_value for size in tensor.shape.dim[1:]), dtype.name)

    return {entry.name: port(entry.type.tensor_type) for entry in declared}
