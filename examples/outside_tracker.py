"""Sending each row of metrics to a tracker. Here that is SQLite, which needs no account.

For Weights & Biases, the callback is `wandb.log(row, step=row["step"])`, and for MLflow
`mlflow.log_metrics(row, step=row["step"])`.
"""

import sqlite3

import canter

tracker = sqlite3.connect("tracker.db")
tracker.execute("CREATE TABLE IF NOT EXISTS metrics (algo, seed, step, name, value)")


def track(row, run):
    """`row` is a flat dict of numbers, and `run.config` holds every option."""
    labels = run.config["algo"], run.config["seed"], row["step"]
    with tracker:
        tracker.executemany(
            "INSERT INTO metrics VALUES (?, ?, ?, ?, ?)", [(*labels, *x) for x in row.items()]
        )


canter.train("ppo", "CartPole-v1", steps=50_000, callback=track)
print(
    "Best evaluation:",
    *tracker.execute("SELECT max(value) FROM metrics WHERE name = 'eval/return'").fetchone(),
)
