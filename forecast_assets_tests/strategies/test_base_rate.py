import random

import numpy as np
import pandas as pd
import pytest

from forecast_assets.strategies.baselines import BaseRate, CaseGroup, kinds_of

WORDINGS = (
    "Will {} still hold the title of the fastest ferry on day {}?",
    "Will a cure for {} have been found in a laboratory by day {}?",
    "Is {} going to sell {} boats?",
)
NAMES = ("Eastport", "St. Anne", "Old Harbour", "Westport")


def frame(rows):
    """Rows of event, question, the day asked, outcome and the day learnable."""
    cases = pd.DataFrame(rows, columns=["event_id", "question", "as_of", "outcome", "learnable_at"])
    days = {name: pd.to_datetime(cases[name], unit="D").dt.as_unit("us") for name in ("as_of", "learnable_at")}
    return cases.assign(case_id=[f"{n:04}" for n in range(len(cases))], source="test", **days)


def rates(cases):
    return BaseRate().compute(CaseGroup("binary", cases, None, None), cases)[:, 0]


def test_kinds_come_from_the_wording_whatever_the_names_and_numbers():
    asked = [wording.format(name, number) for number, name in enumerate(NAMES) for wording in WORDINGS]
    assert kinds_of(asked) == [0, 1, 2] * 4
    assert kinds_of([*asked[:3], WORDINGS[1].format("rust", 9), "", "2026?", "船は出ますか"])[3:] == [1, 3, 3, 4]


def test_a_kind_moves_from_its_sources_rate_to_its_own_as_its_events_grow():
    held = [(f"h{n}", WORDINGS[0].format("Eastport", n), 0, 1, 1) for n in range(15)]
    cured = [("one series", WORDINGS[1].format("Eastport", n), 0, 0, 1) for n in range(15)]
    later = [("new", wording.format("Westport", 99), 2, None, None) for wording in WORDINGS]
    own_weights = (15 / 20, -1 / 6, 0)
    assert rates(frame(held + cured + later))[-3:] == pytest.approx([(15 + 15 * w + 1) / 32 for w in own_weights])


@pytest.mark.parametrize("seed", range(10))
def test_nothing_later_than_a_case_changes_its_rate(seed):
    chance = random.Random(seed)

    def row(asked):
        question = " ".join(chance.sample("abcdefghij", 7))
        return f"e{chance.randrange(20)}", question, asked, chance.randrange(2), asked + chance.randrange(1, 6)

    early = [row(chance.randrange(11)) for _ in range(60)]
    other = [(*r[:3], r[3] if r[4] < 10 else 1 - r[3], r[4]) for r in early]
    one, two = (rates(frame([*rows, *(row(chance.randrange(11, 20)) for _ in range(40))])) for rows in (early, other))
    assert np.array_equal(one[:60], two[:60]) and len(set(one[:60])) > 11
