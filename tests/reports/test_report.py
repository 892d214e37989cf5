import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import TESTS

import canter
from canter.reports.bootstrap import interquartile_mean
from canter.reports.many_runs import _band

CONFIG = json.loads((TESTS / "stored/format-1/ppo_pid/config.json").read_text()) | {"steps": 200}


def write_run(path, score, cost=0, metric="eval", steps=(100, 200), **options):
    path.mkdir(parents=True)
    (path / "config.json").write_text(json.dumps(CONFIG | {"cost_limit": 25} | options))
    rows = [{"step": n, f"{metric}/return": score * n / 200, f"{metric}/cost": cost} for n in steps]
    (path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_seeds_are_pooled_and_settings_and_tasks_kept_apart(tmp_path):
    for seed, score in enumerate([1, 2, 3, 4, 1000]):
        write_run(tmp_path / "a" / str(seed), score, 10 * seed, seed=seed, gamma=0.9, workers=seed)
        write_run(tmp_path / "b" / str(seed), 7, 30, seed=seed, gamma=0.5)
    write_run(tmp_path / "c", 5, env_kwargs={"size": 2})
    report = canter.report(tmp_path, tmp_path / "a")  # a run that is named twice counts once
    first, second, other = report.summary
    assert (first["name"], first["options"]) == ("ppo_pid gamma=0.9", {"gamma": 0.9})
    assert (first["return_iqm"], first["cost_mean"], first["seeds_within_limit"]) == (3, 20, 3)
    assert first["return_low"] < 3 < first["return_high"]
    assert (second["return_low"], second["return_high"]) == (7, 7)
    assert (other["task"], other["return_low"]) == ('PointCircle-v0 env_kwargs={"size": 2}', None)
    assert not any(report.warnings.values())
    assert re.findall(r'class="(within|over)"', report.html) == ["within", "over", "within"]


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"preset": "tuned"}, "tuned with untuned runs: B started from a tuned preset, and A"),
        ({"gamma": 0.5, "steps": (100,)}, "Runs of B are short of their planned steps"),
        ({"gamma": 0.5, "metric": "train"}, "The returns of B are from training"),
        ({}, "A seed appears twice in A"),
        ({"seed": 9}, "the intervals of A are too narrow"),
    ],
)
def test_what_makes_a_comparison_unfair_is_flagged(tmp_path, options, flag):
    write_run(tmp_path / "a", 1, preset="none")
    write_run(tmp_path / "b", 2, **{"preset": "none"} | options)
    report = canter.report(tmp_path)
    assert flag in report.html
    assert flag in str(report)


def test_a_band_counts_the_seeds_that_reach_each_step():
    curves = [np.array([[10, 30], [1, 3.0]]), np.array([[10, 20], [3, 6.0]])]
    steps, middle, low, high = _band(curves, interquartile_mean)
    np.testing.assert_equal(
        [steps, middle, low, high], [[10, 20, 30], [2, 4, 3], [1, 2, np.nan], [3, 6, np.nan]]
    )


def test_the_page_stands_alone_and_keeps_users_text_as_text(tmp_path):
    markup = '<script>alert("$\\x$")</script><img src=x onerror=y>'
    for seed, folder in enumerate(["<b onclick=x>", "plain"]):
        names = dict.fromkeys(["algo", "env", "preset"], markup) | {markup: f"{markup}{seed}"}
        write_run(tmp_path / folder, 1, **names)
    write_run(tmp_path / "other", 1)
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(canter.report(tmp_path).html)
    assert not {tag for tag, _ in tags} & {"script", "b", "link", "a"}
    assert {found["src"][:10] for tag, found in tags if tag == "img"} == {"data:image"}


def test_a_run_that_is_being_written_and_one_that_is_damaged(tmp_path):
    file = write_run(tmp_path / "run", 4) / "metrics.jsonl"
    file.write_text(file.read_text().replace("\n", "\r\n") + '{"step": 3')
    assert canter.report(tmp_path).summary[0]["returns"] == [4]
    file.write_text(file.read_text() + "\n")
    with pytest.raises(canter.CanterError, match="line 3 is not JSON"):
        canter.report(tmp_path)


def test_only_a_report_is_overwritten_unasked(tmp_path):
    run, out = write_run(tmp_path / "run", 1), tmp_path / "notes.html"
    out.write_text("mine")
    with pytest.raises(canter.CanterError, match="is not one of Canter's reports"):
        canter.report(run, out=out)
    canter.report(run, out=out, overwrite=True)
    assert canter.report([run], out=out).html == out.read_text(encoding="utf-8")
    with pytest.raises(canter.CanterError, match="holds no run"):
        canter.report(TESTS / "maths")
