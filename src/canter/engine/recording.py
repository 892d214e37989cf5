"""How a decision and its outcome become a `Step`, on the host and in compiled code alike."""

from canter.core.algorithm import Decision
from canter.core.arrays import AnyArray
from canter.core.experience import Obs, Step
from canter.core.spec import Spec
from canter.envs.vec_env import Outcome
from canter.policy.function import ActorState


def record_step(
    spec: Spec, state: ActorState, obs: Obs, decision: Decision, outcome: Outcome, no_cost: AnyArray
) -> tuple[ActorState, Step]:
    """Return the state for the next decision, and the step that was taken from `obs`."""
    reward, cost, next_obs, terminated, truncated, _ = outcome
    cost, last = no_cost if cost is None else cost, outcome.last
    next_obs = spec.centred(spec.restricted(next_obs))
    if spec.padded and obs.alive is not None:  # nothing flows into or out of a filler
        terminated, last = terminated | ~obs.alive, last | ~obs.alive
    after = state.accumulate(reward, cost)
    if after.episode_cost is not None:
        obs = obs._replace(spent=state.episode_cost)
        next_obs = next_obs._replace(spent=after.episode_cost)
    action, memory, extras = decision
    step = Step(obs, action, reward, cost, next_obs, terminated, truncated, last, extras)
    return after.advance(memory, last), step
