"""The model's interface. The contract suite exports every algorithm."""

import json
from functools import partial

import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import TESTS, run_python, train_small

import canter
from canter.policy.onnx import operations
from canter.policy.onnx.graph import Graph
from canter.policy.onnx.result import Port
from canter.policy.onnx.translating import translate, untranslated
from canter.testing.crew import Crew
from canter.testing.tasks import Bounded, Everything, Masked, Task, numpy_rule

STORED = TESTS / "stored" / "format-1"


def exported(policy, folder):
    result = policy.export(folder / "policy.onnx")
    return result, onnxruntime.InferenceSession(result.path)


@pytest.mark.slow
def test_a_bounded_policy_acts_alike_on_any_number_of_real_observations(tmp_path):
    options = {"bounds": "pendulum-avoid", "norm_obs": True, "bounds_map": "piecewise"}
    policy, env = train_small("sac", "Pendulum-v1", **options).policy, gym.make("Pendulum-v1")
    result, model = exported(policy, tmp_path)
    assert (result.inputs, result.outputs) == (
        {"obs": ((3,), "float32")},
        {"action": ((1,), "float32")},
    )
    assert json.loads(model.get_modelmeta().custom_metadata_map["canter"])["format"] == 2
    for size in (1, 300):
        obs = np.array([env.reset(seed=seed)[0] for seed in range(size)])
        np.testing.assert_allclose(
            model.run(None, {"obs": obs})[0], [*map(policy.act, obs)], atol=1e-5
        )


@pytest.mark.slow
def test_masks_and_memory_through_whole_episodes(tmp_path):
    policy, env = train_small("ppo", Masked, memory="lstm").policy, Masked()
    result, model = exported(policy, tmp_path)
    assert list(result.inputs) == ["obs", "mask", "memory"]
    assert result.outputs == {"action": ((), "int64"), "next_memory": ((1 + 32,), "float32")}
    for seed in range(10):
        (obs, info), memory, over = env.reset(seed=seed), np.zeros((1, 33), "f4"), False
        policy.reset()
        while not over:
            feed = {"obs": obs[None], "mask": info["action_mask"][None] > 0, "memory": memory}
            (action,), memory = model.run(None, feed)
            assert action == policy.act(obs, mask=info["action_mask"])
            obs, _, over, _, info = env.step(action)


@pytest.mark.slow
def test_a_rule_that_cannot_be_traced_becomes_two_inputs(tmp_path):
    policy, env = train_small("sac", Bounded, bounds=numpy_rule).policy, Bounded()
    with pytest.warns(UserWarning, match="takes its results as the inputs lower and upper"):
        result, model = exported(policy, tmp_path)
    assert list(result.inputs) == ["obs", "lower", "upper"]
    obs = np.array([env.reset(seed=seed)[0] for seed in range(50)])
    lower, upper = np.float32(numpy_rule(obs.copy()))
    (actions,) = model.run(None, {"obs": obs, "lower": lower, "upper": upper})
    assert ((lower <= actions) & (actions <= upper)).all()
    np.testing.assert_allclose(actions, [*map(policy.act, obs)], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "env", "options", "inputs", "outputs"),
    [
        (
            "ppo",
            partial(Masked, "hybrid", "obs"),
            {},
            "obs.action_mask obs.x",
            "action.amount action.choice",
        ),
        ("dqn", Task, {"noise_correlation": 0.5}, "obs", "action"),
        ("ppo", Task, {"saute": True, "cost_limit": 1}, "obs cost memory", "action next_memory"),
        (
            "mappo",
            partial(Crew, (Masked, partial(Everything, "continuous", images=False))),
            {},
            "obs.first mask.first obs.second.dice obs.second.grid obs.second.pair.0 "
            "obs.second.pair.1 obs.second.scalar alive",
            "action.first action.second",
        ),
    ],
)
def test_the_names_of_inputs_and_outputs(algo, env, options, inputs, outputs, tmp_path):
    result = train_small(algo, env, steps=64, **options).policy.export(tmp_path / "policy.onnx")
    assert (" ".join(result.inputs), " ".join(result.outputs)) == (inputs, outputs)


@pytest.mark.slow
def test_an_action_stays_inside_limits_that_float32_cannot_hold(tmp_path):
    box = spaces.Box(0.1, 0.3, (1,), np.float64)
    top = lambda obs: (jnp.ones((len(obs), 1)),) * 2  # noqa: E731
    _, model = exported(train_small("sac", partial(Task, box), bounds=top).policy, tmp_path)
    assert 0.29 < float(model.run(None, {"obs": np.zeros((1, 2), "f4")})[0][0, 0]) <= 0.3


def test_a_model_that_acts_otherwise_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(operations.DIRECT, "tanh", operations.DIRECT["sin"])
    with pytest.raises(canter.CanterError, match="Nothing was written"):
        canter.load(STORED / "sac").export(tmp_path / "policy.onnx")
    assert list(tmp_path.iterdir()) == []


def test_an_operation_without_a_translation_is_named(tmp_path):
    class Spectrum(eqx.Module):
        def __init__(self, space, key):
            pass

        def __call__(self, obs):
            return jnp.abs(jnp.fft.rfft(obs))

    with pytest.raises(canter.CanterError, match="uses JAX's fft"):
        train_small("dqn", Task, encoder=Spectrum).policy.export(tmp_path / "policy.onnx")


KEY, TABLE = jax.random.key(0), np.arange(24.0, dtype="f4").reshape(6, 4)
FUNCTIONS = {
    "arithmetic": lambda x: jnp.log1p(x**2) * x[0, 0] / (2 + jnp.expm1(x)) + x**-3 % 1.5,
    "angles": lambda x: jnp.arctan2(x, x[::-1]) + jnp.round(3 * x) + jax.nn.gelu(x, False),
    "signed zeros": lambda x: jnp.arctan2(x * 0, x[::-1]) + 2 * jnp.arctan2(x, x[::-1] * 0),
    "filling": lambda x: jnp.take(x[0], (4 * x).astype(int), mode="fill", fill_value=7),
    "wrapping": lambda x: ((100 * x).astype("u1") * 7 - np.uint8(200)).astype("i1").astype(float),
    "flags": lambda x: jnp.where(((x > 0) != (x < 0.5)).any(0), (x > 0).argmax(0), ~(x > 0).all(0)),
    "moving": lambda x: jnp.pad(jnp.tile(x.T, 2), 1, constant_values=7)[::2, 1:].cumsum(1),
    "assigning": lambda x: x.at[1].set(x[0]).at[:, 2].add(1).at[0, :2].multiply(x[2, 2:]),
    "looking up": lambda x: jnp.asarray(TABLE)[x.argmax(1)] + x[x.argmin(0), jnp.arange(4)],
    "along an axis": lambda x: (
        jnp.take_along_axis(x, x.argmax(1)[:, None], 1) + x[x[0].argmax() % 3]
    ),
    "products": lambda x: jnp.einsum("ij,kj,ik->ji", x, x, TABLE[:3, :3]) @ (TABLE[:3, :3] @ x),
    "branching": lambda x: jax.lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
    "looping": lambda x: jax.lax.scan(lambda c, row: (c * row + 1, c), x[0], x)[1],
    "convolving": lambda x: eqx.nn.Conv2d(1, 2, 2, (1, 2), 1, key=KEY)(x[None]),
    "pooling": lambda x: eqx.nn.MaxPool2d(2, 1, 1)(x[None]) + eqx.nn.AvgPool2d(2, 1, 1)(x[None]),
    "attending": lambda x: eqx.nn.MultiheadAttention(2, 4, key=KEY)(
        x, x, jax.vmap(eqx.nn.LayerNorm(4))(x)
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_an_encoder_or_a_rule_may_use(name):
    rows, graph = (
        np.random.default_rng(0).normal(size=(5, 3, 4)).astype("f4"),
        Graph({"x": Port((3, 4), "float32")}, {}),
    )
    result = translate(graph, FUNCTIONS[name], graph.inputs["x"])
    assert untranslated(graph, result) == []
    model = graph.model({"y": result}, {"y": Port(result.shape, "float32")}, set())
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})
    np.testing.assert_allclose(
        found, jax.jit(jax.vmap(FUNCTIONS[name]))(rows), rtol=1e-3, atol=1e-3
    )


def test_only_an_export_is_replaced_unasked(tmp_path):
    policy, path = canter.load(STORED / "dqn"), tmp_path / "policy.onnx"
    path.write_text("another model")
    with pytest.raises(canter.CanterError, match="is not one of Canter's ONNX models"):
        policy.export(path)
    assert path.read_text() == "another model"
    assert policy.export(path, overwrite=True).path == policy.export(path).path == path


def test_the_policy_is_compared_in_full_precision(tmp_path, monkeypatch):
    act, precisions = canter.Policy.act, set()

    def watched(*arguments, **keywords):
        precisions.add(jax.config.jax_default_matmul_precision)
        return act(*arguments, **keywords)

    monkeypatch.setattr(canter.Policy, "act", watched)
    canter.load(STORED / "dqn").export(tmp_path / "policy.onnx")
    assert precisions == {"highest"}


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "expected"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_the_runtime_is_imported(chosen, expected, monkeypatch):
    script = """
import os, sys, canter
class Watch:
    def find_spec(name, *rest):
        if name == "onnxruntime":
            sys.exit(print(os.environ.get("ORT_DISABLE_TELEMETRY")))
sys.meta_path.insert(0, Watch)
canter.load(sys.argv[1]).export("never written")
"""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    variables = {"ORT_DISABLE_TELEMETRY": chosen} if chosen else {}
    assert run_python("-c", script, STORED / "dqn", variables=variables).stdout.strip() == expected
