"""Arrays become the one record of experience, whatever marks their endings."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import canter
from canter import Dataset
from canter.datasets.summary import summarize

pytestmark = pytest.mark.filterwarnings("error")

# Three episodes: three steps that terminate, three that are cut, and one that terminates.
SEEN = np.float32([0, 1, 2, 10, 11, 12, 20])[:, None]
TERMINATED, TRUNCATED = np.isin(range(7), [2, 6]), np.arange(7) == 5
BASE = {
    "observations": SEEN,
    "actions": np.array([0, 1, 0, 1, 0, 1, 2]),
    "rewards": np.array([0, 0, 0, 2, 2, 2, 1.0]),
}
FLAGS = {"terminated": TERMINATED, "truncated": TRUNCATED}


def moves(dataset):
    found = dataset.arrays()
    rows = (np.ravel(found[name]).tolist() for name in ("observations", "next_observations"))
    ends = np.where(found["terminated"], "end", np.where(found["truncated"], "cut", ""))
    return list(zip(*rows, ends.tolist(), strict=True))


WHOLE = [(0, 1, ""), (1, 2, ""), (2, 3, "end"), (10, 11, ""), (11, 12, ""), (12, 13, "cut")]
WHOLE += [(20, 21, "end")]


@pytest.mark.parametrize(
    "more",
    [
        FLAGS | {"next_observations": SEEN + 1},
        FLAGS | {"observations": np.float32([0, 1, 2, 3, 10, 11, 12, 13, 20, 21])},
        {"next_obs": SEEN + 1, "terminals": 1.0 * TERMINATED[:, None], "timeouts": TRUNCATED},
        {"next_obs": SEEN + 1, "done": TERMINATED | TRUNCATED, "truncated": TRUNCATED},
        {"next_obs": SEEN + 1, "terminated": TERMINATED, "episode": [5, 5, 5, 3, 3, 3, 9]},
        {"next_obs": SEEN + 1, "terminated": TERMINATED, "step": [0, 1, 2, 0, 1, 2, 0]},
        {"next_obs": SEEN + 1, "terminated": TERMINATED, "truncated": TERMINATED | TRUNCATED},
    ],
)
def test_each_way_of_marking_gives_the_same_record(more):
    dataset = Dataset.from_arrays(**BASE | more)
    assert moves(dataset) == WHOLE
    assert (dataset.n_transitions, dataset.n_episodes, dataset.n_terminal) == (7, 3, 2)
    assert (dataset.returns.tolist(), dataset.lengths.tolist()) == ([0, 6, 1], [3, 3, 1])


@pytest.mark.parametrize(
    "following", [None, np.where(TERMINATED | TRUNCATED, np.nan, SEEN.T + 1).T]
)
def test_without_its_next_observation_a_time_limits_last_step_goes(following):
    dataset = Dataset.from_arrays(**BASE | FLAGS, next_observations=following)
    kept = [(0, 1, ""), (1, 2, ""), (2, 2, "end"), (10, 11, ""), (11, 12, "cut"), (20, 20, "end")]
    assert moves(dataset) == kept
    assert dataset.returns.tolist() == [0, 6, 1]  # of the episodes as they were played


def of_lengths(lengths, mark="done", **options):
    rows = sum(lengths)
    marks = {mark: np.isin(range(rows), np.cumsum(lengths) - 1)} if mark else {}
    counting = np.arange(rows, dtype=float)
    return Dataset.from_arrays(counting, counting, counting, **marks, **options)


def test_one_flag_for_both_endings_is_read_by_length_and_says_so():
    with pytest.warns(
        UserWarning, match="the 2 episodes of 12 steps.*other 1 terminated.*endings="
    ):
        dataset = of_lengths([12, 4, 12])
    assert (dataset.n_terminal, len(dataset.notes)) == (1, 1)
    with pytest.warns(UserWarning, match="all 3 endings are terminations"):
        assert of_lengths([12, 4, 11]).n_terminal == 3
    with pytest.warns(UserWarning, match="2 episodes terminate after exactly 12 steps"):
        assert of_lengths([12, 4, 12], "terminated").n_terminal == 3


@pytest.mark.parametrize("mark", ["done", "terminated"])
@pytest.mark.parametrize(("endings", "terminal"), [("terminated", 3), ("truncated", 0), (11, 2)])
def test_endings_settles_it(mark, endings, terminal):
    assert of_lengths([5, 4, 11], mark, endings=endings).n_terminal == terminal


def test_terminations_alone_cannot_show_a_time_limit():
    with pytest.warns(UserWarning, match="marks no time limits.*longest episode has 30"):
        of_lengths([30, 4], "terminated")


def test_arrays_in_any_order_are_sorted():
    numbers = {"episode": np.array(list("aaabbbc")), "step": np.array([0, 1, 2, 0, 1, 2, 0])}
    arrays, order = BASE | FLAGS | numbers | {"next_obs": SEEN + 1}, [2, 5, 0, 6, 3, 1, 4]
    assert moves(Dataset.from_arrays(**{k: x[order] for k, x in arrays.items()})) == WHOLE


def test_a_time_limit_also_cuts_where_nothing_is_marked():
    assert of_lengths([23], None, endings=10).lengths.tolist() == [10, 10, 3]
    dataset = of_lengths([14, 3], "terminated", endings=10)
    assert (dataset.lengths.tolist(), dataset.n_terminal) == ([10, 4, 3], 2)


def test_a_jump_in_the_observations_is_an_unmarked_time_limit():
    with pytest.warns(UserWarning, match="At 1 steps the next observation"):
        dataset = Dataset.from_arrays(**BASE, terminated=TERMINATED, next_observations=SEEN + 1)
    assert moves(dataset) == WHOLE


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=6), st.booleans())
def test_nothing_crosses_an_episodes_end(episodes, with_next):
    episodes = [(length + (not (ends or with_next)), ends) for length, ends in episodes]
    seen = np.concatenate([100.0 * e + np.arange(n) for e, (n, _) in enumerate(episodes)])
    last = np.append(np.diff(seen) != 1, True)
    terminated = last & np.repeat(*zip(*map(reversed, episodes), strict=True))
    dataset = Dataset.from_arrays(
        seen, seen, seen, terminated=terminated, done=last, next_obs=seen + 1 if with_next else None
    )
    assert all(after == before + 1 or end == "end" for before, after, end in moves(dataset))
    assert dataset.n_terminal == terminated.sum()
    assert dataset.n_transitions == len(seen) - (0 if with_next else (last & ~terminated).sum())
    assert moves(Dataset.from_arrays(**dataset.arrays())) == moves(dataset)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rewards": None}, "it has no rewards"),
        ({"terminated": None, "truncated": None}, "does not mark where episodes end"),
        ({"actions": np.zeros(6)}, "its actions have 6 rows, where 7 are needed"),
        ({"costs": np.zeros(8)}, "8 rows of costs, but 7 of rewards"),
        ({"observations": np.zeros(9)}, "9 rows of observations.* 3 episodes, 10"),
        ({"observations": [[0, 1]] * 6 + [[0]]}, "rows of its observations differ in length"),
        ({"next_observations": np.zeros((7, 2))}, r"shapes \[\(1,\)\], but the next ones"),
        (
            {"observations": {"x": np.where(SEEN == 11, np.nan, 0)}},
            r"\['x'\] hold a NaN at index 4",
        ),
        ({"next_observations": np.where(SEEN == 1, np.nan, 0)}, "next_observations hold a NaN"),
        ({"rewards": np.full(7, 1e39)}, "rewards hold an infinity"),
        ({"rewards": np.zeros((7, 2))}, "not one number for each step"),
        ({"actions": list("abcdefg")}, "actions must be an array of numbers"),
        ({"terminated": np.arange(7)}, "must be 0 or 1, but row 2 holds 2"),
        ({"action_space": 2}, r"actions hold 2, which does not fit Discrete\(2\)"),
        ({"action_space": spaces.Box(-1, 1, (3,))}, r"actions have the shape \(\), which does not"),
        ({"action_space": (5, 6)}, "6 of its 6 actions lie outside"),
        ({"action_space": "big"}, "action_space must be a Gymnasium space"),
        ({"masks": np.eye(3)[[0, 1, 0, 0, 0, 1, 2]]}, "index 3 is not allowed by its mask"),
        ({"termnated": TERMINATED}, "Did you mean 'terminated'"),
        ({"obs": SEEN}, "observations twice"),
        ({"endings": 0}, "endings=0 is not valid"),
    ],
)
def test_what_is_wrong_is_named(change, cause):
    with pytest.raises(canter.CanterError, match=cause):
        Dataset.from_arrays(**BASE | FLAGS | change)


def test_the_scale_of_actions():
    arrays = BASE | FLAGS | {"actions": np.linspace(-1, 1, 7), "next_observations": SEEN + 1}

    def ends_of(**options):
        return Dataset.from_arrays(**arrays, **options).arrays()["actions"][[0, -1], 0].tolist()

    assert ends_of(action_space=(0, 10), action_scale="unit") == [0, 10]
    assert ends_of(action_space=(-2, 2), action_scale="env") == [-1, 1]
    with pytest.warns(UserWarning, match="all lie between −1 and 1.*action_scale="):
        assert ends_of(action_space=(-2, 2)) == [-1, 1]
    with pytest.warns(UserWarning, match="2 of its 7 actions lie outside.*clipped"):
        assert ends_of(action_space=(-0.75, 0.75)) == [-0.75, 0.75]


def test_the_arrays_are_copied():
    seen = SEEN.copy()
    dataset = Dataset.from_arrays(**BASE | FLAGS | {"observations": seen})
    seen[:] = 7
    assert moves(dataset)[0] == (0, 1, "")


def test_merging_keeps_every_episode_and_widens_inferred_spaces():
    first = Dataset.from_arrays(**BASE | FLAGS, next_observations=SEEN + 1, costs=BASE["rewards"])
    second = Dataset.from_arrays([[5.0], [6.0]], [4], [3], costs=[1], truncated=[True])
    merged = Dataset.merge(first, second)
    assert moves(merged) == [*WHOLE, (5, 6, "cut")]
    assert (merged.costs.tolist(), merged.action_space) == ([0, 6, 1, 1], spaces.Discrete(5))
    assert moves(Dataset.merge([second, first])) == [(5, 6, "cut"), *WHOLE]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"costs": np.ones(7)}, "the first has no costs, but number 2 has costs"),
        ({"observations": np.ones((7, 2))}, r"number 2 has observations of shape \(2,\)"),
        ({"action_space": 4}, r"number 2 differs.*action space is Discrete\(4\)"),
    ],
)
def test_unlike_data_sets_do_not_merge(change, cause):
    first = Dataset.from_arrays(**BASE | FLAGS, action_space=3)
    with pytest.raises(canter.CanterError, match=cause):
        Dataset.merge(first, Dataset.from_arrays(**BASE | FLAGS | change))


def test_the_summary_names_what_is_suspicious():
    generator = np.random.default_rng(0)
    seen, last = generator.normal(size=(401, 3)), np.arange(400) % 10 == 9
    arrays = {"obs": seen[:-1], "actions": generator.integers(2, size=400), "rewards": seen[1:, 0]}
    assert summarize(Dataset.from_arrays(**arrays, truncated=last))["suspicious"] == []
    seen[:, 1], seen[7, 2] = 4, -9999999
    odd = Dataset.from_arrays(**arrays, truncated=last, next_obs=seen[1:], action_space=3)
    told = " ".join(summarize(Dataset.merge(odd, odd))["suspicious"])
    for part in (
        "At 78 time limits, the next observation is the next episode's first",
        "40 episodes repeat",
        "observations in dimension 1 never change",
        "observations in dimension 2 have outliers such as -1e+07",
        "never occur: 2",
    ):
        assert part in told
