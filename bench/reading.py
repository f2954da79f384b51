"""Reading a frame beside a default fit of it, and predicting one dict beside its trip through JSON."""

import json
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd

from bench.harness import best_seconds, in_process, print_machine, print_table, seconds_of

N_ROWS = 10_000


def orders(as_text):
    """Twenty fields: ten numbers, two amounts, six labels and two times, nearly all of them distinct."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, 10))).add_prefix("number")
    for name in ("price", "cost"):
        frame[name] = rng.lognormal(6, 1, N_ROWS).round(2)
    for count in (2, 3, 5, 12, 50, 200):
        frame[f"one_of_{count}"] = [f"label {code}" for code in rng.integers(count, size=N_ROWS)]
    for name in ("ordered", "shipped"):
        frame[name] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=N_ROWS), unit="s")
    y = np.sin(frame["number0"]) + np.log(frame["price"]) + (frame["ordered"].dt.hour < 9) + rng.normal(size=N_ROWS)
    if as_text:
        frame[["price", "cost"]] = frame[["price", "cost"]].map("${:,.2f}".format)
        frame["ordered"] = frame["ordered"].astype(str)
        frame["shipped"] = frame["shipped"].dt.strftime("%d/%m/%Y %H:%M:%S")
    return frame, y


def timings(as_text):
    from fastmlp import MLPRegressor
    from fastmlp._table.frames import Table
    from fastmlp._table.schema import learn_schema

    def read():
        table = Table(frame)
        learn_schema(table, None, "from_dtype", True, False).to_matrix(table, None, False, True)

    frame, y = orders(as_text)
    model = MLPRegressor(random_state=0)
    reading, fit = best_seconds(read), min(seconds_of(partial(model.fit, frame, y)) for _ in range(3))
    records = cycle(json.loads(frame.to_json(orient="records", date_format="iso")))  # no text is remembered
    one = best_seconds(lambda: model.predict(next(records)))
    trip = best_seconds(lambda: json.loads(json.dumps(next(records))))
    return {
        "Amounts and times": "as text" if as_text else "typed",
        "Fit, ms": f"{1e3 * fit:.0f}",
        "Of which reading": f"{1e3 * reading:.0f} ({reading / fit:.0%})",
        "JSON there and back, µs": f"{1e6 * trip:.1f}",
        "predict(dict)": f"{1e6 * one:.1f} ({one / trip:.1f}x)",
    }


if __name__ == "__main__":
    print_machine()
    print_table([in_process(timings, as_text) for as_text in (False, True)])
