"""Running jobs as vmapped batches, in this process. Each keeps its own loop and its own folder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import jax

from canter.engine.backends.iteration import Iteration
from canter.engine.backends.vmapped import RunStart, VmappedBackend, VmappedRuns
from canter.engine.builders.online import OnlineBuilder
from canter.engine.parts import Engine, bytes_in
from canter.experiments.job import Job, Result
from canter.jaxutil.hyperparameters import pack_hyperparameters
from canter.jaxutil.program_cache import fingerprint_of_trace
from canter.runs import folder
from canter.training import checkpoint
from canter.training.plan import plan_new_run
from canter.training.progress import Display
from canter.training.startup import Prepared, check_unchanged, prepare

MOST_IN_A_BATCH = 256  # each holds three files open
COPIES_OF_THE_STATE = 4  # at the worst moment: apart, stacked, in use, and fetched for saving


class Member(NamedTuple):
    name: str
    job: Job
    prepared: Prepared  # the seeds of one setting share its builder and its evaluator

    @classmethod
    def of(cls, name: str, job: Job, shared: Prepared) -> "Member":
        plan = shared.plan.with_seed(job.keywords["seed"])
        if (file := job.checkpoint) is not None:
            header = checkpoint.read_checkpoint_header(file)
            check_unchanged(shared.builder.engine, header)
            plan = replace(plan, checkpoint_path=file, header=header)
        return cls(name, job, replace(shared, plan=plan))


def in_batches(
    settings: list[dict[str, Job]], signalled: Callable[[], bool], meanwhile: Callable[[list], None]
) -> Iterator[tuple[str, Result]]:
    """Run the jobs. Each entry of `settings` holds some, by name, that differ only in seed."""
    groups: dict[Any, list[Member]] = {}
    with ExitStack() as stack:
        for jobs in settings:
            try:
                plan = plan_new_run(stack, **next(iter(jobs.values())).keywords)
                prepared = prepare(stack, plan, None)
                program = _batch_key(prepared) if len(settings) > 1 else None
            except Exception as error:
                yield from ((name, Result.failure(error)) for name in jobs)
                continue
            for name, job in jobs.items():
                try:
                    member = Member.of(name, job, prepared)
                except Exception as error:
                    yield name, Result.failure(error)
                else:
                    groups.setdefault((program, member.prepared.plan.steps_done), []).append(member)
            if signalled():
                return
        for members in groups.values():
            size = _largest_batch(members[0].prepared.builder.engine)
            for start in range(0, len(members), size):
                if not signalled():
                    yield from _run_batch(members[start : start + size], signalled, meanwhile)


def _iteration_of(prepared: Prepared) -> Iteration:
    assert isinstance(prepared.builder, OnlineBuilder)
    assert prepared.builder.iteration is not None
    return prepared.builder.iteration


def _batch_key(prepared: Prepared) -> tuple:
    """Return what is equal for settings that compile to one program, and pause at one step."""
    iteration, config = _iteration_of(prepared), prepared.plan.config
    engine, episodes = iteration.engine, iteration.initial_rollout_state(0)
    carry = jax.eval_shape(iteration.first_carry, engine.state_like, episodes)
    arguments = pack_hyperparameters(engine.algo), carry, engine.store
    return (
        fingerprint_of_trace(iteration.iterate, *arguments),
        jax.tree.structure(carry),
        config.settings.model_copy(update={"seed": 0}),
        engine.data_digest,
        config.metadata.bounds,
    )


def _largest_batch(engine: Engine) -> int:
    each = COPIES_OF_THE_STATE * bytes_in((engine.state_like, engine.learner.rollout_like))
    return max(min(engine.devices.free_bytes() // each, MOST_IN_A_BATCH), 1)


def _run_batch(
    members: list[Member], signalled: Callable[[], bool], meanwhile: Callable[[list], None]
) -> Iterator[tuple[str, Result]]:
    ready, starts = [], []
    for member in members:
        try:
            prepared = member.prepared
            starts.append(RunStart(_iteration_of(prepared), *prepared.initial_states()))
            ready.append(member)
        except Exception as error:
            yield member.name, Result.failure(error)
    try:
        backends = VmappedRuns(starts).backends if starts else []
    except Exception as error:
        yield from ((member.name, Result.failure(error)) for member in ready)
        return
    starts.clear()

    stopping = False  # looked at once a round, so that all stop at the same step
    running = {
        member.name: _run_member(member, backend, lambda: stopping)
        for member, backend in zip(ready, backends, strict=True)
    }
    while running:
        stopping = signalled()
        for name in list(running):
            if (result := next(running[name])) is not None:
                del running[name]
                yield name, result
        meanwhile(list(running))


def _run_member(
    member: Member, backend: VmappedBackend, stopping: Callable[[], bool]
) -> Iterator[Result | None]:
    """Yield None at each pause, and then the result."""
    plan, path = member.prepared.plan, member.job.path
    try:
        with ExitStack() as stack:
            if path is not None and plan.header is None:
                stack.enter_context(
                    folder.claim_for_new_run(path, plan.config.to_json(), overwrite=True)
                )
            elif path is not None:
                stack.enter_context(folder.locked(path))
            loop = member.prepared.open_loop(stack, backend, path, Display(False))
            yield from loop.run_with_pauses(stopping)
        result = member.job.result_of(lambda: loop.run)
    except Exception as error:
        result = Result.failure(error)
    backend.leave()
    yield result
