"""Three commands on an empty sandbox home: do they establish a gap whose true size is 0.01?

    python benchmarks/first_day.py [--weeks 26]

The two models read only the imported news. Their true gap is computed from the world's own probabilities.
"""

import argparse
import tempfile

from measure import FORECAST, run

from forecast_assets.home import Home
from forecast_assets.sandbox.forecasters import CAREFUL, HASTY
from forecast_assets.sandbox.home import sandbox_in, serving, true_gap

STRATEGY = "direct[context=corpus]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=26)
    weeks = parser.parse_args().weeks
    with tempfile.TemporaryDirectory() as folder, serving(sandbox_in(Home(folder), weeks)) as sandbox:
        commands = (
            ("import", "history", "--since", str(sandbox.exchanges.world.start.date())),
            ("import", "news"),
            ("backtest", "--model", CAREFUL, "--model", HASTY, "--strategy", STRATEGY),
        )
        for command in commands:
            measured = run(sandbox.home.path, *FORECAST, *command)
            print(f"$ forecast {' '.join(command)}\n{measured.output}{measured}\n", flush=True)
        careful, hasty = (f"{model}/{STRATEGY}" for model in (CAREFUL, HASTY))
        sql = "FROM comparisons WHERE a IN ($careful, $hasty) AND b IN ($careful, $hasty)"
        pair = sandbox.home.store.rows(sql, {"careful": careful, "hasty": hasty})[0]
        truth = true_gap(sandbox, careful, hasty)
    sign = -1 if pair["a"] == careful else 1
    low, high = sorted((sign * pair["low"], sign * pair["high"]))
    print(f"True gap {truth:.4f}. Measured {sign * pair['difference']:.4f}, from {low:.4f} to {high:.4f}.")
    print(f"{pair['n']:,} cases of {pair['events']:,} events: {pair['verdict']}")
    if pair["winner"] != careful or abs(truth - 0.01) > 0.001:
        raise SystemExit("A true gap of 0.01 was not established.")


if __name__ == "__main__":
    main()
