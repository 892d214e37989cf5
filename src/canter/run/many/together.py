"""Carrying out jobs in batches, in this process. Each keeps its own loop and its own folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import jax

from canter.run import checkpoint, folder
from canter.run.assembly import bytes_in
from canter.run.assembly_online import OnlineAssembly
from canter.run.call import Call, Prepared
from canter.run.loop import Loop
from canter.run.many.batch import Batch, Entrant, Seat
from canter.run.many.job import Job, Result
from canter.run.metrics import MetricsLog
from canter.run.progress import Display
from canter.run.resuming import check_unchanged
from canter.run.runtime import Stream, derived_seed

MOST_IN_A_BATCH = 256  # each holds three files open
COPIES_OF_THE_STATE = 4  # at the worst moment: apart, stacked, in use, and fetched for saving


class Member(NamedTuple):
    name: str
    job: Job
    prepared: Prepared  # shared by the seeds of one setting
    notes: checkpoint.Notes | None

    @property
    def assembly(self) -> OnlineAssembly:
        assert isinstance(self.prepared.assembly, OnlineAssembly)
        return self.prepared.assembly

    def entrant(self) -> Entrant:
        assembly, seed = self.assembly, self.job.keywords["seed"]
        if self.job.checkpoint is not None:
            return assembly, *assembly.read(self.job.checkpoint)
        state = assembly.first_state(seed, self.prepared.carried)
        return assembly, state, assembly.first_playing(seed)


def in_batches(
    settings: list[dict[str, Job]], signalled: Callable[[], bool], meanwhile: Callable[[list], None]
) -> Iterator[tuple[str, Result]]:
    """Each entry of `settings` holds jobs, by name, that differ only in their seeds."""
    groups: dict[Any, list[Member]] = {}
    with ExitStack() as stack:
        for jobs in settings:
            try:
                call = Call.of(**next(iter(jobs.values())).keywords)
                prepared = call.prepared(stack, call.resolved(stack), None)
                program = _fingerprint(prepared) if len(settings) > 1 else None
            except Exception as error:
                yield from ((name, Result.failure(error)) for name in jobs)
                continue
            for name, job in jobs.items():
                try:
                    notes = (
                        None if job.checkpoint is None else checkpoint.read_notes(job.checkpoint)
                    )
                except Exception as error:
                    yield name, Result.failure(error)
                    continue
                key = program, notes.steps if notes else 0
                groups.setdefault(key, []).append(Member(name, job, prepared, notes))
            if signalled():
                return
        for members in groups.values():
            size = _affordable(members[0].assembly)
            for start in range(0, len(members), size):
                if not signalled():
                    yield from _one_batch(members[start : start + size], signalled, meanwhile)


def _fingerprint(prepared: Prepared) -> tuple:
    """Equal for settings that compile to the same program, and pause at the same steps."""
    assembly = prepared.assembly
    assert isinstance(assembly, OnlineAssembly)
    assert assembly.program is not None
    chunk = jax.eval_shape(
        assembly.program.first_chunk, assembly.state_like, assembly.first_playing(0)
    )
    iterate = jax.jit(assembly.program.iterate, keep_unused=True)
    text = iterate.lower(assembly.learner.numbers, chunk, assembly.store).as_text()
    timing = prepared.config.settings.model_copy(update={"seed": 0})
    code = hashlib.sha256(text.encode()).digest()
    return (
        code,
        jax.tree.structure(chunk),
        timing,
        assembly.data_digest,
        prepared.config.origin.bounds,
    )


def _affordable(assembly: OnlineAssembly) -> int:
    learner = assembly.learner
    each = COPIES_OF_THE_STATE * bytes_in((assembly.state_like, learner.rollout_like))
    return max(min(assembly.devices.free_bytes() // each, MOST_IN_A_BATCH), 1)


def _one_batch(
    members: list[Member], signalled: Callable[[], bool], meanwhile: Callable[[list], None]
) -> Iterator[tuple[str, Result]]:
    seated, entrants = [], []
    for member in members:
        try:
            entrants.append(member.entrant())
            seated.append(member)
        except Exception as error:
            yield member.name, Result.failure(error)
    try:
        seats = Batch(entrants).seats if entrants else []
    except Exception as error:
        yield from ((member.name, Result.failure(error)) for member in seated)
        return
    entrants.clear()

    stopping = False  # looked at once a round, so that all stop at the same step
    turns = {
        member.name: _turns(member, seat, lambda: stopping)
        for member, seat in zip(seated, seats, strict=True)
    }
    while turns:
        stopping = signalled()
        for name in list(turns):
            if (result := next(turns[name])) is not None:
                del turns[name]
                yield name, result
        meanwhile(list(turns))


def _turns(member: Member, seat: Seat, stopping: Callable[[], bool]) -> Iterator[Result | None]:
    """None at each pause, and then the result."""
    try:
        with ExitStack() as stack:
            loop = _loop(stack, member, seat)
            yield from loop.turns(stopping)
        result = member.job.judged(lambda: loop.run)
    except Exception as error:
        result = Result.failure(error)
    seat.leave()
    yield result


def _loop(stack: ExitStack, member: Member, seat: Seat) -> Loop:
    (config, assembly, evaluator, _), path, notes = member.prepared, member.job.path, member.notes
    seed, callback = member.job.keywords["seed"], member.job.keywords.get("callback")
    config = replace(config, settings=config.settings.model_copy(update={"seed": seed}))
    if path is not None and notes is None:
        stack.enter_context(folder.begun(path, config.to_json(), overwrite=True))
    elif path is not None and notes is not None:
        check_unchanged(assembly, notes)
        stack.enter_context(folder.locked(path))
    log = MetricsLog(
        path and path / folder.METRICS, notes.metrics_bytes if notes else 0, seat.steps
    )
    stack.callback(log.close)
    evaluator = evaluator and evaluator.seeded(derived_seed(seed, Stream.EVALUATION))
    loop = Loop(config, seat, assembly.actor, evaluator, log, Display(False), path, callback)
    loop.row_is_due = bool(notes and notes.row_is_due)
    return loop
