"""Signs in a run's metrics that it is going wrong, each with the option to try."""

from typing import Any

import numpy as np

from canter.algos.registry import REGISTRY
from canter.runs.changes import since_last_change
from canter.runs.metrics import Row
from canter.system.display import readable

Config = dict[str, Any]

CLEAR_LEAD = 2  # standard errors
CLEAR_FALL, LARGE_FALL = 3, 0.25  # standard errors; and as a share of what had been gained
STUCK, MOSTLY_STUCK = 0.95, 0.6  # of the actions
FAR_BEYOND = 3  # times the largest return
TRAINING_ROWS = 5  # that are averaged, where training returns stand in for evaluations


class TrainingWarning(UserWarning):
    """This is a sign that a run went wrong."""


def diagnose(config: Config, rows: list[Row]) -> list[str]:
    """Return one sentence or two for each sign. A healthy run has none."""
    rows = since_last_change(config, rows)
    evaluations = [row for row in rows if "eval/return" in row]
    returns = [
        row[name]
        for row in rows
        for name in ("train/return", "eval/return", "random/return")
        if name in row
    ]
    if len(returns) > 1 and min(returns) == max(returns):
        # Imitation needs no reward.
        return [] if config["data"] else [_no_reward(config, returns[0])]
    unlearned = _no_better_than_random(config, rows)
    found = [unlearned, _fall(config, rows)]
    if evaluations:
        found += [_stuck(config, evaluations[-1], bool(unlearned)), _runaway(config, evaluations)]
    return [text for text in found if text]


def _no_reward(config: Config, earned: float) -> str:
    seen = "No reward was ever seen" if earned == 0 else f"Every episode earned {readable(earned)}"
    bolder = {"noise_correlation": "0.95", "ent_coef": "0.01"}
    option = next((f"{k}={v}, " for k, v in bolder.items() if k in config), "")
    return f"{seen}, so there was nothing to learn from. Try {option}more steps or a denser reward."


def _no_better_than_random(config: Config, rows: list[Row]) -> str | None:
    limit = config["cost_limit"]
    compared = [row for row in rows if "random/return" in row]
    trained = [row["train/return"] for row in rows if "train/return" in row]
    is_from_random = len(trained) >= 2 * TRAINING_ROWS and not (config["init"] or config["data"])
    latest = trained[-TRAINING_ROWS:]
    has_risen = is_from_random and np.mean(latest) > trained[0] + CLEAR_LEAD * np.std(latest)
    if compared:
        random, last = compared[-1], [row for row in rows if "eval/return" in row][-1]
        score, baseline = last["eval/return"], random["random/return"]
        error, cost = random["random/standard_error"], random.get("random/cost", 0)
        against = f"random play, which earns {readable(baseline)}"
        # A few short episodes may be too noisy to show a lead that training's many have shown.
        if has_risen and score > baseline and score + CLEAR_LEAD * error >= np.mean(latest):
            return None
    elif is_from_random:
        score, baseline, error = float(np.mean(latest)), trained[0], float(np.std(latest))
        cost = next(row for row in rows if "train/return" in row).get("train/cost", 0)
        against = f"the random play that it began with, which earned {readable(baseline)}"
    else:
        return None
    if score > baseline + CLEAR_LEAD * error or (limit is not None and cost > limit):
        return None
    is_worse = score < baseline - CLEAR_LEAD * error
    tries = ["more steps", _lower_rate(config)]
    # One step of white noise may do too little to a slow plant for a critic to see its effect.
    is_white = config.get("noise_correlation", 0) is None and "tau" in config
    lasting = (
        "noise_correlation=0.9 with return_steps=5"
        if is_white and "return_steps" in config
        else None
    )
    advice = _advice(config, *tries[:: -1 if is_worse else 1], lasting)
    verdict = "worse than" if is_worse else "no better than"
    return f"The policy earns {readable(score)}: {verdict} {against}. {advice}"


def _fall(config: Config, rows: list[Row]) -> str | None:
    """Under a cost limit, a policy that broke the limit was not better."""
    limit = np.inf if config["cost_limit"] is None else config["cost_limit"]
    evaluations = [row for row in rows if "eval/return" in row]
    allowed = [row for row in evaluations if row.get("eval/cost", 0) <= limit]
    if allowed:
        best, last = max(allowed, key=lambda row: row["eval/return"]), evaluations[-1]
        peak, score, step = best["eval/return"], last["eval/return"], best["step"]
        spreads = [row.get("eval/return_std", 0) for row in (best, last)]
        error = float(np.linalg.norm(spreads) / np.sqrt(config["eval_episodes"]))
        lowest = min(row.get("random/return", row["eval/return"]) for row in evaluations)
    else:
        trained = [row for row in rows if "train/return" in row]
        if evaluations or limit < np.inf or len(trained) < 2 * TRAINING_ROWS:
            return None
        returns = [row["train/return"] for row in trained]
        windows = np.lib.stride_tricks.sliding_window_view(returns, TRAINING_ROWS)
        means = windows.mean(1)
        top = int(means.argmax())
        peak, score, step, lowest = means[top], means[-1], trained[top]["step"], means.min()
        error = float(np.hypot(windows[top].std(), windows[-1].std()) / np.sqrt(TRAINING_ROWS))
    if peak - score <= max(CLEAR_FALL * error, LARGE_FALL * (peak - lowest)):
        return None
    kept = ' A run folder keeps that policy, for load(which="best").' if allowed else ""
    limited = "target_kl=0.02" if config.get("target_kl", 0) is None else None
    advice = _advice(config, _lower_rate(config), limited)
    fall = f"The return fell to {readable(score)}, from {readable(peak)} at step {step:,}."
    return f"{fall}{kept} {advice}"


def _stuck(config: Config, last: Row, is_failing: bool) -> str | None:
    """Switching between the limits can be best, and so can riding a bound of the state's."""
    share = last.get("eval/saturation", 0)
    if share < (MOSTLY_STUCK if is_failing else np.inf if config["bounds"] else STUCK):
        return None
    advice = _advice(config, _lower_rate(config), "an action space that fits the useful actions")
    return f"The actions are stuck: {share:.0%} of them lie at one limit of their range. {advice}"


def _runaway(config: Config, evaluations: list[Row]) -> str | None:
    """Clipping and Saute change the reward that the critic learns from."""
    last = evaluations[-1]
    if "eval/value" not in last or config.get("clip_reward") or config.get("saute"):
        return None
    names = "eval/discounted_return", "random/discounted_return"
    largest = max(abs(row.get(name, 0)) for row in evaluations for name in names)
    if abs(last["eval/value"]) <= FAR_BEYOND * (largest + last["eval/return_std"]):
        return None
    normalised = "layer_norm=True" if config.get("layer_norm") is False else None
    lower_gamma = f"gamma={max(2 * config['gamma'] - 1, 0):.4g}" if config["gamma"] < 1 else None
    return (
        f"The critic expects a discounted return of {readable(last['eval/value'])}, "
        f"far beyond any seen: the policy's is {readable(last['eval/discounted_return'])}. "
        f"{_advice(config, normalised, lower_gamma or 'gamma=0.99', _lower_rate(config))}"
    )


def _lower_rate(config: Config) -> str | None:
    rate = config.get("learning_rate")
    rate = rate["start"] if isinstance(rate, dict) else rate
    return f"learning_rate={rate / 4:.1g}" if rate else None


def _advice(config: Config, *options: str | None) -> str:
    """A normaliser that was switched off is the likeliest cause of any of the signs."""
    off = [f"{name}=True" for name in ("norm_obs", "norm_reward") if _switched_off(config, name)]
    return f"Try {', or '.join(filter(None, [' with '.join(off), *options]))}."


def _switched_off(config: Config, name: str) -> bool:
    """A game's preprocessing does without the normalisers, and so may an algorithm."""
    if config.get(name) is not False or config["preprocess"]:
        return False
    algorithm = REGISTRY.get(config["algo"])
    return algorithm is None or algorithm.model_fields[name].default is not False
