"""How the early read of a home's pairs of models compares with what their outcomes say.

    python benchmarks/early_read.py HOME

Each pair is tested twice on its shared market cases: against later prices wherever there is one, and against outcomes
wherever those count. Pairs with a forecaster that knows the price, which the early read leaves out, get their own row.
"""

import argparse
from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd

from forecast_assets.evaluation.early import knows_the_price
from forecast_assets.evaluation.paired import DEFAULTS, PairedTest, long_shot_floor, paired_test
from forecast_assets.evaluation.panel import read_panel
from forecast_assets.home import Home

ANSWERS = """
    SELECT forecaster, case_id, probability, c.event_id, c.market_id, c.as_of, later_price, settled,
        if(matured AND excluded IS NULL, outcome, NULL)::DOUBLE AS outcome
    FROM forecasts JOIN case_outcomes c USING (case_id) LEFT JOIN later_prices USING (case_id)
    WHERE status = 'ok' AND c.price IS NOT NULL
"""


def tested(shared: pd.DataFrame, against: str) -> PairedTest:
    rows = shared.dropna(subset=against)
    differences = (rows["a"] - rows[against]) ** 2 - (rows["b"] - rows[against]) ** 2
    floor = long_shot_floor(rows["a"], rows["b"], rows["market_id"]) if len(rows) else None
    return paired_test(differences, rows["event_id"], rows["as_of"], floor=floor)


def main(home: Home) -> None:
    models = {own.name: knows_the_price(home, own) for own in read_panel(home).entrants if own.role != "baseline"}
    answers = home.store.frame(ANSWERS)
    answers = answers[answers["forecaster"].isin(models)]
    cases = answers.drop_duplicates("case_id").set_index("case_id")
    said = answers.pivot(index="case_id", columns="forecaster", values="probability")
    print(f"Left out: {', '.join(name for name, knows in models.items() if knows)}.")
    print(f"Of {len(cases):,} answered market cases, {cases['later_price'].count():,} have a later price.")
    print(f"For {int(cases['settled'].sum()):,} of those it is the outcome.\n")

    found = defaultdict(list)
    for a, b in combinations(said, 2):
        shared = cases.assign(a=said[a], b=said[b]).dropna(subset=["a", "b"])
        early, final = tested(shared, "later_price"), tested(shared, "outcome")
        if min(early.events, final.events) >= DEFAULTS.min_events and early.p_value is not None:
            kind = "left out" if models[a] or models[b] else "read early"
            found[kind].append((early.difference, final.difference, early.p_value < DEFAULTS.alpha))
    print("| pairs | number | same sign as outcomes | significant early | of those, same sign |\n" + "|---" * 5 + "|")
    for kind, rows in found.items():
        early_gap, final_gap, significant = map(np.array, zip(*rows, strict=True))
        agrees = early_gap * final_gap > 0
        print(f"| {kind} | {len(rows)} | {agrees.sum()} | {significant.sum()} | {agrees[significant].sum()} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home")
    main(Home(parser.parse_args().home))
