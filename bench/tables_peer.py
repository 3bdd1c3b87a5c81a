"""Prepares one of tables.py's files with pandas and scikit-learn, and prints the CPU seconds, less its imports'.

usage: tables_peer.py TABLE FILE
"""

from __future__ import annotations

import sys
from typing import Any

import costs
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from tables import COUNTS, IDS, STEPS


def scaled(frame: pd.DataFrame) -> Any:
    return StandardScaler().fit_transform(SimpleImputer(strategy="median").fit_transform(frame))


def numbered(column: pd.Series, size: int) -> Any:
    return column.value_counts().index[: size - 1].get_indexer(column) + 1


def trips(frame: pd.DataFrame) -> object:
    pickup = pd.to_datetime(frame["pickup"], format="ISO8601").dt
    return pickup.weekday, pickup.hour, scaled(frame[["distance", "fare", "tip"]]), numbered(frame["zone"], 200)


def clicks(frame: pd.DataFrame) -> object:
    return scaled(frame[COUNTS]), [numbered(frame[name], 1000) for name in IDS]


def sales(frame: pd.DataFrame) -> object:
    shops = frame.assign(sales=scaled(frame[["sales"]])[:, 0]).sort_values("day", kind="stable").groupby("shop")
    return [shops["sales"].shift(step).sort_index() for step in range(1, STEPS + 1)]


if __name__ == "__main__":
    prepare = {"trips": trips, "clicks": clicks, "sales": sales}[sys.argv[1]]
    print(costs.least_cpu_seconds(lambda: prepare(pd.read_csv(sys.argv[2], engine="pyarrow")), rounds=1))
