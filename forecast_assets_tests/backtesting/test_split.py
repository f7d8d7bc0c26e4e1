from forecast_assets.cases.choosing import matching_cases
from forecast_assets.cases.split import changed_split, sides_in_words
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


def in_series(asked, closes):
    name = f"RATE/{day(asked).date()}/{day(closes).date()}"
    return question(name, event="RATE", as_of=day(asked), outcome=1, close_at=day(closes), resolved_at=day(closes))


def test_a_series_is_split_case_by_case_and_any_other_event_whole(home):
    spans = [(1, 5), (4, 12), (10, 15), (8, 10)]
    whole = [question(f"m{n}", event="E", as_of=day(asked), outcome=1) for n, (asked, _) in enumerate(spans)]
    cases = add_questions(home, [*(in_series(*span) for span in spans), *whole])
    status = changed_split(home.store, day(10).date())

    assert matching_cases(home.store, None, "dev")["case_id"].to_pylist() == [cases[0]]
    assert matching_cases(home.store, "price IS NULL", "test")["case_id"].to_pylist() == [cases[2]]
    assert (status.dev_events, status.test_events, status.unused_events, status.series_cases) == (0, 0, 1, (1, 1, 2))
    assert sides_in_words(status).endswith("one by one: 1 dev, 1 test, 2 unused.")

    add_forecasts(home, "m/tuned", {cases[0]: 0.5})
    add_forecasts(home, "m/peeked", {cases[2]: 0.5})
    assert changed_split(home.store).seen_by == ("m/peeked@v1",)
    assert changed_split(home.store, renew=True).series_cases == (2, 0, 2)


def test_series_alone_are_cut_in_their_middle(home):
    add_questions(home, [in_series(asked, asked + 1) for asked in range(0, 50, 10)])
    status = changed_split(home.store)
    assert (status.cut, status.series_cases) == (day(20), (2, 3, 0))
