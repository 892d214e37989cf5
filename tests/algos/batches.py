"""Hand-made batches and networks, for checking one update against a figure on paper."""

import equinox as eqx
import jax
import jax.numpy as jnp
from gymnasium import spaces

from canter.core.experience import Obs, Step, Window
from canter.core.schedule import Clock
from canter.core.spec import Spec

ONE = Obs(jnp.zeros(1, int))
KEY, START = jax.random.key(0), Clock(0, 0)
LINE = Spec(spaces.Discrete(1), spaces.Box(-1, 1, (1,)))
SETTLING = {"kind": "linear", "start": 0.01, "end": 0}


def zeroed(algo, spec=LINE):
    """A training state whose every weight is zero."""
    return algo.init(jax.tree.map(jnp.zeros_like, algo.build(spec, KEY)))


def linear(network, bias=0.0, slopes=0.0):
    """A network of no hidden layers, with this bias and these slopes in the action."""

    def filled(x):
        if x.ndim == 1:
            return jnp.zeros_like(x) + jnp.asarray(bias)
        actions = slice(len(x) - network.action_inputs, None)
        return jnp.zeros_like(x).at[actions, 0].set(jnp.asarray(slopes))

    return jax.tree.map(filled, network)


def tabular(algo, table, actions=2):
    """A value learner's model, of no hidden layers, whose outputs in state s are `table[s]`."""
    table = jnp.array(table, float)
    space = spaces.Discrete(actions) if isinstance(actions, int) else actions
    model = algo.build(Spec(spaces.Discrete(len(table)), space), KEY)
    layer = lambda model: (model.q.output.weight, model.q.output.bias)  # noqa: E731
    return eqx.tree_at(layer, model, (table, jnp.zeros(table.shape[1])))


def fitted(algo, spec, batch, updates):
    """The model after so many of a value learner's steps on one window, at a falling rate."""
    algo = type(algo)(**dict(algo) | {"learning_rate": SETTLING | {"decay": updates}})

    def step(state, number):
        clock = Clock(number, number)
        state = algo.update(state, batch, jax.random.fold_in(KEY, number), clock).state
        return state._replace(target=state.model), None

    return jax.lax.scan(step, algo.init(algo.build(spec, KEY)), jnp.arange(updates))[0].model


def repeated(update, state, batch, times):
    """The state after so many updates on one batch, and the metrics of the last."""

    def step(state, number):
        return update(state, batch, jax.random.fold_in(KEY, number), Clock(number, number))[:2]

    state, metrics = jax.lax.scan(step, state, jnp.arange(times))
    return state, jax.tree.map(lambda x: x[-1], metrics)


def settled(algo, spec, batch, times=1000, **options):
    """An actor-critic of that class, and its model after learning from one batch."""
    options = {"net_arch": (32, 32), "learning_rate": SETTLING | {"decay": times}} | options
    algo = algo(**options)
    return algo, repeated(algo.learn, started(algo, spec), batch, times)[0].model


def started(algo, spec):
    return jax.jit(lambda: algo.init(algo.build(spec, KEY)))()


def window(action, reward=0.0, cost=0.0, terminated=False, obs=0, next_obs=0):
    """Single steps, one for each row of `action`."""
    action = jnp.asarray(action)[None]
    reward, cost, ends, obs, next_obs = (
        jnp.broadcast_to(jnp.asarray(x), action.shape[:2])
        for x in (reward, cost, terminated, obs, next_obs)
    )
    no = jnp.zeros_like(ends)
    steps = Step(Obs(obs), action, 1.0 * reward, 1.0 * cost, Obs(next_obs), ends, no, ends)
    return Window(steps, ~no, jnp.ones(action.shape[1]))


def sequence(actions, rewards, places, terminated=False):
    """One window of consecutive steps, which leads through `places`."""
    places = jnp.asarray(places)
    ends = jnp.zeros(len(rewards), bool).at[-1].set(terminated)
    batch = window(actions, rewards, 0.0, ends, places[:-1], places[1:])
    steps = jax.tree.map(lambda x: x.swapaxes(0, 1), batch.steps)
    return Window(steps, batch.valid.T, jnp.ones(1))
