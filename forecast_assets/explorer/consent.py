"""Asks before the test is opened or the first cut is stored, and makes that record. Nothing else here writes."""

from forecast_assets.cases import split as splits
from forecast_assets.explorer.addresses import LEADERBOARD
from forecast_assets.explorer.controls import Confirm, ExplorerPage, Part
from forecast_assets.explorer.visit import NeedsConsent, Visit
from forecast_assets.report.blocks import Headline, Link, Links, Notes
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.phrases import counted, listed

_MOST_NAMED = 8
# The parameter by which a button says what it agrees to.
AGREED = "agreed"


def consent_page(visit: Visit, needed: NeedsConsent) -> ExplorerPage:
    sides = splits.sides_in_words(splits.split_status(visit.home.store))
    back = Link("Back to the leaderboard", LEADERBOARD, split=None)
    if not needed.versions:
        why = (
            "The cut then stays where it is, so that no event you have tuned on can drift into the test. "
            "To choose another, run `forecast split --cut DATE` first."
        )
        asked = Headline("The events are not split yet. Store this cut?")
        return ExplorerPage(
            "Split the events", [asked, sides, why, _button(visit, "Store the cut", needed), Links([back])]
        )
    names = [f"{row['forecaster']}@{row['version']}" for row in needed.versions]
    if names[_MOST_NAMED:]:
        names[_MOST_NAMED - 1 :] = [counted(len(names) - _MOST_NAMED + 1, "other version")]
    cost = (
        f"It will be recorded that {listed(names)} saw the test, and that cannot be undone. Later verdicts on the test "
        "allow for each version that has seen it, so they need a larger lead."
    )
    instead = [visit.here("Use the development cases", split=splits.DEV)] if visit.text("split") else []
    parts: list[Part] = [Headline("This page shows test cases. Looking at them opens the test."), cost]
    return ExplorerPage(
        "Open the test?", [*parts, _button(visit, "Open the test", needed), Links([*instead, back]), Notes([sides])]
    )


def record(visit: Visit, needed: NeedsConsent) -> None:
    """Only what the button's page asked about. A second click on "Store the cut" must not open the test."""
    if visit.text(AGREED) != _terms(needed):
        return
    if needed.versions:
        splits.open_test(visit.home.store, needed.versions, "view")
    else:
        splits.ensure_stored_cut(visit.home.store)


def _button(visit: Visit, text: str, needed: NeedsConsent) -> Confirm:
    return Confirm(Link(text, visit.page, **visit.query | {AGREED: _terms(needed)}))


def _terms(needed: NeedsConsent) -> str:
    return digest(sorted([row["forecaster"], row["version"]] for row in needed.versions))
