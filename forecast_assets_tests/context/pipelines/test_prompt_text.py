import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.context.pipelines.extractive import split_passages
from forecast_assets.context.pipelines.prompt_text import read_choices, tidy_queries
from forecast_assets.context.relevance import tfidf_cosines
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import Reply


def test_queries_lose_what_models_wrap_them_in():
    lines = ["Here are the queries:", "```", '1. "ferry gearbox"', "- Ferry Gearbox", "", "2026 ferry budget", 7, "x"]
    assert tidy_queries(lines, 2, 6) == ["ferry gearbox", "2026 ferry budget"]


@given(st.lists(st.text()))
def test_any_lines_give_distinct_queries_or_a_failure(lines):
    try:
        queries = tidy_queries(lines, 3, 6)
    except CallFailure as failure:
        assert failure.kind == "unreadable"
    else:
        assert 1 <= len(set(queries)) == len(queries) <= 3


def test_choices_are_numbers_that_were_offered():
    assert read_choices(Reply(text='{"ids": [3, "1", 3]}'), "ids", 3) == [2, 0]
    for text in ('{"ids": [4]}', '{"ids": [true]}', '{"ids": null}', "none of them"):
        with pytest.raises(CallFailure):
            read_choices(Reply(text=text), "ids", 3)


@given(st.lists(st.sampled_from(["The ferry sails. ", "word ", "x" * 700, "\n", "再開。"]), max_size=200).map("".join))
def test_passages_are_short_and_are_the_pages_own_words(text):
    for passage in split_passages(text):
        assert len(passage) <= 600
        assert "".join(passage.split()) in "".join(text.split())


def test_tfidf_ranks_by_shared_words_and_bears_having_none():
    near, far = tfidf_cosines("ferry gearbox repair", ["the ferry gearbox", "a loaf of bread"])
    assert near > far == 0
    assert tfidf_cosines("the", ["a", ""]) == [0, 0]
