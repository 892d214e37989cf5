"""A table's columns keep their names, and its times put it in order."""

import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import train_small
from typer.testing import CliRunner

import canter
from canter.cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore:.*time limits")

START = datetime(2030, 1, 28, 22)


@pytest.fixture
def load(tmp_path):
    def loaded(header, rows, **keywords):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "log.csv").write_text("\n".join(lines))
        return canter.load_dataset(tmp_path / "log.csv", **{"endings": "truncated"} | keywords)

    return loaded


def moves(dataset):
    arrays = dataset.arrays()
    pairs = np.column_stack([arrays["observations"], arrays["next_observations"]])
    return sorted(map(tuple, pairs.astype(int).tolist()))


def forward(*spans):
    return [(i, i + 1) for span in spans for i in span]


def test_tables_are_merged_and_continued_by_the_names_of_their_columns(load, tmp_path):
    first = load("obs_level,obs_flow,action,reward", [(100, i, 0.5 * i, 1) for i in range(9)])
    second = load("Obs Flow,Obs Level,action,reward", [(i, 100, 0.5 * i, 1) for i in range(9)])
    second.save(tmp_path / "second")
    merged = canter.Dataset.merge(first, canter.load_dataset(tmp_path / "second"))
    assert set(merged.arrays()["observations"][:, 0]) == {100}
    assert merged.columns["observations"] == ["obs_level", "obs_flow"]

    start = train_small("bc", None, data=first, steps=2, validation=0).policy
    run = train_small("bc", None, data=second, init=start, steps=2, validation=0)
    assert run.policy.batched.spec.columns["observations"] == ["obs_level", "obs_flow"]

    other = load("obs_level,obs_heat,action,reward", [(100, i, 0.5, 1) for i in range(9)])
    with pytest.raises(canter.CanterError, match="obs_level, obs_heat, and not obs_level, obs_fl"):
        canter.Dataset.merge(first, other)


def test_the_summary_shows_each_column_with_its_role_and_place(load, tmp_path):
    load("ts,obs_level,obs_flow,action,reward,done", [(i, 1, i, 0, 1, 0) for i in range(3)])
    shown = " ".join(CliRunner().invoke(app, ["data", str(tmp_path / "log.csv")]).stdout.split())
    assert "observations [0] obs_level, [1] obs_flow actions action rewards reward" in shown
    assert "time ts" in shown


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%MZ",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y %H:%M",
        "%s",
    ],
)
def test_rows_are_read_in_the_order_of_their_times(load, spelling, order):
    times = [(START + timedelta(hours=8 * i)).strftime(spelling) for i in range(24)]
    rows = [("ab"[i // 12], time, i, 0, 1) for i, time in enumerate(times)]
    places = {"oldest first": range(24), "newest first": range(23, -1, -1)}
    rows = [rows[i] for i in places.get(order, np.random.default_rng(0).permutation(24))]
    dataset = load("episode,timestamp,obs,action,reward", rows)
    assert (moves(dataset), dataset.notes) == (forward(range(11), range(12, 23)), ())


def test_times_in_parquet_in_arrays_and_in_two_columns(load, tmp_path):
    times = [START - timedelta(hours=i) for i in range(30)]
    arrays = {"obs": np.arange(30)[::-1], "action": [0] * 30, "reward": [1] * 30}
    pyarrow.parquet.write_table(pa.table(arrays | {"timestamp": times}), tmp_path / "log")
    rows = [(time.date(), time.time(), 29 - i, 0, 1) for i, time in enumerate(times)]
    for dataset in (
        canter.load_dataset(tmp_path / "log", endings="truncated"),
        canter.Dataset.from_arrays(**arrays, time=np.array(times, "M8[s]"), endings="truncated"),
        canter.Dataset.from_arrays(**arrays, time=times, endings="truncated"),
        load("Date,Time,obs,action,reward", rows),
    ):
        assert moves(dataset) == forward(range(29))


def test_a_gap_cuts_the_episode_but_a_weekend_without_rows_does_not(load):
    days = np.busday_offset("2030-01-07", [*range(8), *range(10, 20)])
    with pytest.warns(UserWarning, match="gaps in 1 places"):
        dataset = load("date,obs,action,reward", [(day, i, 0, 1) for i, day in enumerate(days)])
    assert (moves(dataset), dataset.n_terminal) == (forward(range(7), range(8, 17)), 0)


def test_two_machines_logs_one_after_the_other_are_not_shuffled_together(load):
    rows = [(START + timedelta(hours=i % 8, minutes=i // 8), i, 0, 1) for i in range(16)]
    with pytest.warns(UserWarning, match="gaps in 1 places"):
        assert moves(load("time,obs,action,reward", rows)) == forward(range(7), range(8, 15))


@pytest.mark.filterwarnings("ignore:.*are not dates")
@pytest.mark.parametrize(
    "times",
    [(18 + np.arange(12)) % 24, 12 - np.arange(12), np.random.default_rng(0).exponential(size=12)],
    ids=["an hour of the day", "a countdown", "a duration"],
)
def test_a_time_that_is_no_clock_leaves_the_order_alone(load, times):
    rows = [(0, time, i, 0, 1, int(i == 11)) for i, time in enumerate(times)]
    assert moves(load("episode,time,obs,action,reward,done", rows)) == forward(range(11))


@pytest.mark.parametrize(
    ("name", "spelling", "step"),
    [
        ("date", "%y-%m-%d", timedelta(days=1)),
        ("date", "%Y%m%d", timedelta(days=1)),
        ("timestamp_utc", "%Y%m%d%H%M", timedelta(minutes=10)),
        ("date", "%m/1/%Y", timedelta(days=30.44)),
    ],
)
def test_dates_are_read_in_the_way_that_makes_them_steady(load, name, spelling, step):
    rows = [((datetime(2024, 1, 15) + i * step).strftime(spelling), i, 0, 1) for i in range(90)]
    for dataset in (load(f"{name},obs,action,reward", x) for x in (rows, rows[::-1])):
        assert (moves(dataset), dataset.notes) == (forward(range(89)), ())


def test_the_endings_tell_a_countdown_from_a_log_with_its_newest_row_first(load):
    rows = [(5 - i % 5, i, 0, 1, int(i % 5 == 4)) for i in range(13)]
    expected = forward(range(4), range(5, 9), range(10, 12))
    assert moves(load("time,obs,action,reward,done", rows)) == expected
    rows = [(i // 5, f"2030-01-0{1 + i // 5}", i, 0, 1, int(i % 5 == 4)) for i in range(13)]
    assert moves(load("episode,date,obs,action,reward,done", rows[::-1])) == expected


def test_words_are_no_times_and_one_column_has_a_name_too(load):
    with pytest.warns(UserWarning, match="times cannot be read"):
        first = load("time,obs_level,action,reward", [("noon", 0, 0, 1), ("dusk", 1, 0, 1)])
    with pytest.raises(canter.CanterError, match="obs_flow, and not obs_level"):
        canter.Dataset.merge(first, load("obs_flow,action,reward", [(0, 0, 1), (1, 0, 1)]))


def test_steps_that_count_down_are_newest_first(load):
    dataset = load("step,obs,action,reward", [(i, i, 0, 1) for i in range(5, -1, -1)])
    assert moves(dataset) == forward(range(5))


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2030", "02/01/2030"], "the day could be either number"),
        (["2030-01-01", ""], "row 2 has no time"),
    ],
)
def test_unclear_times_are_refused_and_can_be_left_out(load, times, cause):
    rows = [(time, i, 0, 1) for i, time in enumerate(times)]
    with pytest.raises(canter.CanterError, match=cause):
        load("date,obs,action,reward", rows)
    assert moves(load("date,obs,action,reward", rows, columns={"time": None})) == [(0, 1)]


def test_a_run_of_format_1_resumes_on_its_log_as_it_read_it(load, tmp_path):
    load(
        "episode,ts,obs,action,reward",
        [(0, 9 - i, i, 0.5 * i, 1) for i in range(9)],
        columns={"time": None},
    )
    reading = {"endings": "truncated", "columns": {"time": None}}
    run = train_small(
        "bc", None, data=tmp_path / "log.csv", data_kwargs=reading, steps=2, out=tmp_path / "run"
    )
    config = run.config | {"format": 1, "data_kwargs": {"endings": "truncated"}}
    (run.path / "config.json").write_text(json.dumps(config))
    assert canter.resume(run.path, steps=4, progress=False).config["data_kwargs"] == reading
