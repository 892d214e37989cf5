"""A user's own table, as people really save one."""

import gzip
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import canter
from canter import load_dataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = """\
episode,step,obs_0,obs_1,action,reward,terminated
0,0,0.5,1,1,0.25,0
0,1,1.5,2,0,0.5,1
1,0,2.5,3,2,1,0
1,1,3.5,4,1,2,0
1,2,4.5,5,0,4,0
"""
HEADER, *ROWS = CLEAN.splitlines()
EXPECTED = {
    "observations": [[0.5, 1], [1.5, 2], [2.5, 3], [3.5, 4]],
    "next_observations": [[1.5, 2], [1.5, 2], [3.5, 4], [4.5, 5]],
    "actions": [1, 0, 2, 1],
    "rewards": [0.25, 0.5, 1, 2],
    "terminated": [False, True, False, False],
    "truncated": [False, False, False, True],
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "log.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(path, **options)

    return read


def listed(dataset):
    return {name: array.tolist() for name, array in dataset.arrays().items()}


def headed(header):
    return "\n".join([header, *ROWS])


def reworded(change):
    return "\n".join(",".join(change(line.split(","))) for line in CLEAN.splitlines())


def with_lists(form):
    text = reworded(lambda cells: [*cells[:2], form.format(*cells[2:4]), *cells[4:]])
    return text.replace(form.format("obs_0", "obs_1"), "observation")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Robot log, March\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n") + ",,,,,,\n  \n",
        CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"),
        CLEAN.replace("\n0,", "\nfirst,").replace("\n1,", "\nsecond,"),
        headed("Episode ID,Time Step,State[0],State[1],Action,Reward (points),Terminal"),
        headed("ep,timesteps,s0,s1,a,r,is_terminal"),
        headed("episodeId,step,obs_x,obs_speed,action,reward,terminated"),
        "\n".join([HEADER, *(ROWS[index] for index in (1, 4, 0, 2, 3))]),
        reworded(lambda cells: cells[::-1]),
        reworded(lambda cells: [f'"{cell}"' for cell in cells]),
        reworded(lambda cells: ["", *cells, '"a, note"', ""]),
        with_lists('"[{}, {}]"'),
        with_lists("[ {}  {}]"),
    ],
)
def test_each_spelling_gives_the_same_data(read, text):
    dataset = read(text)
    assert listed(dataset) == EXPECTED
    assert (dataset.returns.tolist(), dataset.action_space) == ([0.75, 7], spaces.Discrete(3))


def test_other_names_go_through_columns(read):
    text = headed("run,step,x,y,gear,profit,crashed")
    with pytest.raises(
        canter.CanterError, match=r"no observations. It has: run, step, x.*columns="
    ):
        read(text)
    names = {"obs": ["x", "y"], "action": "Gear", "rewards": "profit", "terminated": "crashed"}
    assert listed(read(text, columns=names | {"episode": "run"})) == EXPECTED


def test_next_observations_are_found_beside_named_ones(read):
    dataset = read("x,next_x,a,r,truncated\n1,2,0.5,1,1\n", columns={"observations": "x"})
    assert listed(dataset)["next_observations"] == [[2]]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("obs_x,obs_log_y,obs_next_x,obs_next_log_y", None),
        ("state_x,state_value,state_x_prime,state_value_prime", None),
        ("s0,s1,s0',s1'", None),
        ("obs_1,obs_0,next_obs_1,next_obs_0", {"obs": ["obs_1", "obs_0"]}),
    ],
)
def test_next_observations_line_up_and_never_join_the_observation(read, header, columns):
    found = listed(read(f"{header},a,r,truncateds\n1,2,3,4,0,0,1", columns=columns))
    assert (found["observations"], found["next_observations"]) == ([[1, 2]], [[3, 4]])


def test_an_unused_column_that_looks_as_if_it_matters_is_named(read):
    text = "env_id,obs,a,r,terminated\n0,1,0,0,0\n1,5,0,0,0\n0,2,0,0,1\n1,6,0,0,1\n"
    with pytest.warns(UserWarning, match="Not used: env_id"):
        read(text)
    with pytest.warns(UserWarning, match="Assumed: the episodes are interleaved"):
        found = listed(read(text, columns={"episode": "env_id"}))
    assert found["observations"] == [[1], [2], [5], [6]]


def test_episode_numbers_that_are_used_again(read):
    rows = "".join(f"{i // 4},{i // 2 % 2},{i},0,0\n" for i in range(8))
    options = {"columns": {"episode": "run,episode"}, "endings": "terminated"}
    assert read("run,episode,obs,a,r\n" + rows, **options).lengths.tolist() == [2] * 4


def test_an_ending_may_be_marked_on_the_closing_row(read):
    assert read("obs,a,r,terminated,truncated\n0,1,1,0,0\n1,,,1,0\n").n_terminal == 1


def test_a_closing_row_holds_the_last_observation(read):
    dataset = read(CLEAN + "1,,9,9,,,\n0,,7,7,,,\n")
    assert listed(dataset)["next_observations"] == [[1.5, 2], [7, 7], [3.5, 4], [4.5, 5], [9, 9]]


def test_no_next_observation_is_derived_across_missing_steps(read):
    with pytest.warns(UserWarning, match="Steps are missing in 1 places"):
        dataset = read(CLEAN + "1,7,8,8,0,0,0\n1,8,9,9,0,0,1\n")
    assert listed(dataset)["observations"] == [*EXPECTED["observations"], [8, 8], [9, 9]]


def test_parquet_with_lists_and_compressed_csv(tmp_path):
    cells = np.array([row.split(",") for row in ROWS], float)
    columns = {"episode": cells[:, 0], "state": cells[:, 2:4].tolist(), "reward": cells[:, 5]}
    columns |= {"action": cells[:, 4].astype(int), "terminated": cells[:, 6] == 1}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "log", row_group_size=2)
    assert listed(load_dataset(tmp_path / "log")) == EXPECTED
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert listed(load_dataset(tmp_path / "log.csv.gz")) == EXPECTED
    (tmp_path / "log").write_bytes((tmp_path / "log").read_bytes()[:-20])
    with pytest.raises(canter.CanterError, match="cut off"):
        load_dataset(tmp_path / "log")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (HEADER, "no rows"),
        ("A title\n" + CLEAN.replace("reward", "gain"), "no rewards. It has: episode, step"),
        (CLEAN[:-6], "cut off or damaged.*Expected 7 columns"),
        (CLEAN.replace("3.5", ""), "column 'obs_0' of row 4 is empty or NaN"),
        (CLEAN.replace("0.25", "NaN"), "column 'reward' of row 1 is empty or NaN"),
        (CLEAN.replace("2.5", "n.d."), "column 'obs_0' of row 3 holds 'n.d.'"),
        (CLEAN.replace(",", ";").replace("2.5", "2,500"), "holds '2,500'"),
        (CLEAN.replace("0.25", "(0.25)"), r"holds '\(0.25\)'"),
        (CLEAN.replace("0.25", "inf"), "rewards hold an infinity"),
        (CLEAN.replace("0.5,1\n", "0.5,2\n"), "'terminated' of row 2 must hold 0 or 1"),
        (CLEAN.replace("1,1,3.5", "1,0,3.5"), "step 0 twice"),
        (CLEAN.replace("obs_1", "state_0"), "observations could be 'obs_0' or 'state_0'"),
        (CLEAN.replace("obs_1", "obs_0"), "more than one column 'obs_0'"),
        (with_lists("[{} {}]").replace("3.5 4", "3.5"), "row 4 and elsewhere differ"),
        ("obs;action;reward;done\n[0,5 1,5];1;1,5;1", "could mark decimals"),
        ("obs,action,reward,cost\n1,1,1,0\n2,,,5", "holds a cost, but the row has no action"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_what_is_wrong_is_named(read, text, cause):
    with pytest.raises(canter.CanterError, match=cause):
        read(text)


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.text(',;"\n[]-e. 019x', max_size=3))))
def test_a_mangled_table_is_read_or_refused(read, changes):
    text = CLEAN
    for place, new in changes:
        text = text[:place] + new + text[place + 1 :]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            dataset = read(text)
    except canter.CanterError:
        return
    assert all(np.isfinite(array).all() for array in dataset.arrays().values())
