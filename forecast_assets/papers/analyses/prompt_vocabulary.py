"""The thesis: how the learned prompts' length and vocabulary change."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from forecast_assets.evaluation.mixed import Unestimable, fit_least_squares
from forecast_assets.papers.analyses.reflection import Lineage
from forecast_assets.store.schema import Row

TOP_TERMS = 10


def prompt_length(learned: Sequence[Lineage]) -> list[Row]:
    prompts = [prompt for lineage in learned for prompt in lineage.prompts]
    if not prompts:
        return []
    models = np.array([prompt["model"] for prompt in prompts])
    terms = {"intercept": np.ones(len(prompts)), "version": np.array([prompt["number"] for prompt in prompts])}
    terms |= {f"model[{model}]": models == model for model in np.unique(models)[1:]}
    rows = [{"position": position, "term": term, "n": len(prompts)} for position, term in enumerate(terms)]
    try:
        fit = fit_least_squares(np.log1p([len(prompt["text"]) for prompt in prompts]), terms)
    except Unestimable as error:
        return [row | {"reason": str(error)} for row in rows]
    effects = (fit.effect({term: 1}) for term in terms)
    return [
        row
        | {"estimate": effect.estimate, "paper_standard_error": effect.standard_error, "paper_p_value": effect.p_value}
        | {"r_squared": fit.r_squared, "reason": effect.reason}
        for row, effect in zip(rows, effects, strict=True)
    ]


def prompt_terms(learned: Sequence[Lineage]) -> list[Row]:
    """Each rewrite's added or removed text is a document. All learners' documents set the inverse frequencies."""
    return [row for change in ("added", "removed") for row in _top_terms(learned, change)]


def _top_terms(learned: Sequence[Lineage], change: str) -> Iterator[Row]:
    documents, owners = [], []
    for place, lineage in enumerate(learned):
        for old, new in pairwise(prompt["text"] for prompt in lineage.prompts):
            documents.append(_new_passages(old, new) if change == "added" else _new_passages(new, old))
            owners.append(place)
    if not any(documents):
        return
    from sklearn.feature_extraction.text import TfidfVectorizer

    terms_of = TfidfVectorizer(ngram_range=(1, 2), stop_words="english").build_analyzer()
    # Passage by passage, so that no pair of words spans two separate edits.
    listed = [[term for passage in passages for term in terms_of(passage)] for passages in documents]
    if not any(listed):
        return
    vectorizer = TfidfVectorizer(analyzer=list)
    weights, terms = vectorizer.fit_transform(listed), vectorizer.get_feature_names_out()
    for place in sorted(set(owners)):
        learner = learned[place].learner
        means = np.asarray(weights[np.array(owners) == place].mean(axis=0)).ravel()
        for rank, column in enumerate(np.argsort(-means, kind="stable")[:TOP_TERMS], 1):
            if means[column] > 0:
                row = {"change": change, "rank": rank, "term": terms[column], "weight": float(means[column])}
                yield {"learner": learner.name, "model": learner.model} | row


def _new_passages(old: str, new: str) -> list[str]:
    words = new.split()
    edits = difflib.SequenceMatcher(None, old.split(), words, autojunk=False).get_opcodes()
    return [" ".join(words[start:end]) for edit, _, _, start, end in edits if edit in ("insert", "replace")]
