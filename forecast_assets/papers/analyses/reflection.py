"""The thesis: whether the prompts that a model wrote for itself forecast any better, and how their words change."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from forecast_assets.evaluation.calibration import calibration, reliability_bins
from forecast_assets.evaluation.mixed import Effect, Unestimable, fit_least_squares
from forecast_assets.evaluation.question_types import unstored_answers
from forecast_assets.evaluation.variance import mean
from forecast_assets.papers.analyses.findings import Finding, compared, corrected, effect_row, model_caveats
from forecast_assets.papers.analyses.study import Setup, StudiedForecaster, Study, measured, shared, size_of
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped

LEARNERS = ("reflection", "evolution")
PAPER_SAMPLES = 5
WORST = 5
TOP_TERMS = 10

# What a forecaster is shown and how it is sampled. The other options only steer learning.
_CONDITIONS = ("context", "snapshots", "show_price", "temperature", "detail_chars", "templates")
_LINEAGE = """
    SELECT p.forecaster, who.model, p.prompt_id, p.number, p.text, p.time_blind
    FROM prompts p JOIN forecasters who USING (forecaster, version)
    WHERE who.current AND p.chosen AND NOT p.outdated ORDER BY p.forecaster, p.number
"""


@dataclass(frozen=True)
class Lineage:
    """A learner's prompts in order, and per number the forecaster that tested it, where one has."""

    learner: StudiedForecaster
    prompts: list[Row]
    tested: dict[int, StudiedForecaster]

    @property
    def labels(self) -> Row:
        learner = self.learner
        return {"learner": learner.name, "model": learner.model, "time_blind": learner.about["time_blind"]}


def studied(setups: Sequence[Setup]) -> list[Setup]:
    return [setup for setup in setups if setup.kind in ("scratchpad", *LEARNERS)]


def lineages(study: Study) -> list[Lineage]:
    stored = grouped(study.home.store.rows(_LINEAGE), "forecaster")
    found = []
    for learner in (subject for subject in study.subjects if subject.name in stored):
        alike = [s for s in _peers(study, learner) if _samples(s) == _samples(learner) and len(s.answers)]
        by_prompt = {subject.options.get("prompt_id"): subject for subject in alike}
        prompts = stored[learner.name]
        tested = {
            prompt["number"]: by_prompt[prompt["prompt_id"]] for prompt in prompts if prompt["prompt_id"] in by_prompt
        }
        found.append(Lineage(learner, prompts, tested))
    return found


def version_effects(study: Study, learned: Sequence[Lineage]) -> tuple[list[Row], list[Row]]:
    """The rows of `final_prompts` and of `prompt_versions`."""
    finals, versions = [], []
    for lineage in learned:
        sensitivity = corrected(list(_versions(study, lineage, "brier")), study.settings)
        versions += sensitivity + corrected(list(_versions(study, lineage, "probability")), study.settings)
        alpha = study.settings.alpha
        # A version that scores exactly as the first has no clustered test, and has plainly not changed.
        estimated = [row for row in sensitivity if row["estimate"] is not None]
        changed = np.array([row["p_holm"] is not None and row["p_holm"] < alpha for row in estimated])
        by_paper = np.array([row["paper_p_value"] < alpha for row in estimated])
        finals.append(_final(study, lineage).labelled(changed_share=mean(changed), paper_changed_share=mean(by_paper)))
    return corrected(finals, study.settings), versions


def controls(study: Study, learned: Sequence[Lineage]) -> list[Row]:
    findings = []
    for lineage in learned:
        learner, start = lineage.learner, lineage.prompts[0]["prompt_id"]
        for other in _peers(study, learner):
            own_start = other.options.get("instructions") == learner.options.get("instructions")
            unlearned = other.kind == "scratchpad" and own_start and "prompt_id" not in other.options
            if (unlearned or other.options.get("prompt_id") == start) and _samples(other) > _samples(learner):
                labels = {"model": learner.model, "time_blind": learner.about["time_blind"]}
                findings.append(compared(learner, other, study.settings).labelled(**labels))
    return corrected(findings, study.settings)


def ranking(study: Study, learned: Sequence[Lineage]) -> list[Row]:
    averaged = [_over_versions(lineage) for lineage in learned if lineage.tested]
    findings = [
        compared(one, other, study.settings).labelled(time_blind=one.about["time_blind"] or other.about["time_blind"])
        for one, other in combinations(averaged, 2)
    ]
    return corrected(findings, study.settings)


def calibration_by_version(learned: Sequence[Lineage]) -> tuple[list[Row], list[Row]]:
    """The rows of `prompt_calibration` and of `prompt_reliability`, on the cases that all tested versions answered."""
    figures, bins = [], []
    for lineage in (lineage for lineage in learned if lineage.tested):
        at = shared(*lineage.tested.values())
        if not len(at):
            continue
        versions = {number: subject.on(at).answers for number, subject in lineage.tested.items()}
        # Last, all versions together, as the thesis draws them.
        for number, parts in [*((n, [answers]) for n, answers in versions.items()), (None, list(versions.values()))]:
            said = np.concatenate([answers.probability for answers in parts])
            outcome = np.concatenate([answers.outcome for answers in parts])
            found, labels = calibration(said, outcome), lineage.labels | {"number": number}
            row = {name: found[name] for name in ("ece", "murphy_reliability", "murphy_resolution")}
            row |= {"mean_probability": mean(said), "yes_rate": mean(outcome), "brier": mean((said - outcome) ** 2)}
            figures.append(labels | size_of(parts[0]) | row)
            bins += [labels | row for row in reliability_bins(said, outcome)]
    return figures, bins


def largest_errors(study: Study, learned: Sequence[Lineage]) -> list[Row]:
    """The questions on which the mean forecast, over every model and every prompt, was furthest off."""
    # A learner's own answers are those of its last prompt, and two learners of one model share their first.
    tested = {version.name: version for lineage in learned for version in lineage.tested.values()}
    replaced = {lineage.learner.name for lineage in learned if lineage.tested}
    others = [s for s in study.answering if "prompt_id" not in s.options and s.name not in replaced]
    if not (subjects := [*tested.values(), *others]):
        return []
    forecasts = pd.concat(
        pd.DataFrame({"at": s.answers.at, "said": s.answers.probability, "outcome": s.answers.outcome}).assign(
            market=study.cases.market[s.answers.at], model=s.model, time_blind=s.about["time_blind"]
        )
        for s in subjects
    )
    by_question = forecasts.groupby("market")
    questions = by_question.agg(
        at=("at", "min"),
        outcome=("outcome", "first"),
        mean_probability=("said", "mean"),
        forecasts=("said", "size"),
        models=("model", "nunique"),
        time_blind=("time_blind", "any"),
    ).assign(sd_probability=by_question["said"].std(ddof=0))
    error = questions["mean_probability"] - questions["outcome"]
    rows = []
    for sort, kept in {"false_positive": error > 0.5, "false_negative": error < -0.5, "absolute": error != 0}.items():
        worst = questions.loc[error[kept].abs().nlargest(WORST).index]
        worst = worst.assign(sort=sort, rank=np.arange(len(worst)) + 1, probability=worst["mean_probability"])
        worst = worst.assign(case_id=study.column("case_id", worst["at"].to_numpy()))
        rows += worst.drop(columns="at").astype({"outcome": int}).to_dict("records")
    return rows


def _samples(setup: Setup) -> int:
    return setup.options.get("samples", PAPER_SAMPLES)


def _peers(study: Study, learner: StudiedForecaster) -> list[StudiedForecaster]:
    """The model's forecasters that differ from the learner only in their instructions and samples."""
    return [
        subject
        for subject in study.subjects
        if subject.model == learner.model and all(subject.options.get(o) == learner.options.get(o) for o in _CONDITIONS)
    ]


def _effects(study: Study, tested: dict[int, StudiedForecaster], measure: str) -> dict[int, Effect]:
    """Each later version against version 0, in measure ~ C(version) + (1 | market)."""
    later = [number for number in tested if number]
    if 0 not in tested:
        return dict.fromkeys(later, Effect(reason="the starting prompt has not been tested"))
    if not later:
        return {}
    version = np.repeat(list(tested), [len(subject.answers) for subject in tested.values()])
    terms = {"intercept": np.ones(len(version))} | {str(number): version == number for number in later}
    model = study.fitted([subject.answers for subject in tested.values()], terms, measure=measure)
    return {number: model.effect({str(number): 1}) for number in later}


def _versions(study: Study, lineage: Lineage, measure: str) -> Iterator[Finding]:
    effects = _effects(study, lineage.tested, measure)
    for prompt in lineage.prompts:
        number, subject = prompt["number"], lineage.tested.get(prompt["number"])
        row = {
            "measure": measure,
            "number": number,
            "prompt_id": prompt["prompt_id"],
            "characters": len(prompt["text"]),
        }
        if subject is None:
            row |= {"n": 0, "events": 0} | effect_row(Effect(reason="this prompt has not been tested on its own"))
        else:
            row |= size_of(subject.answers) | {"mean": mean(measured(subject.answers, measure))}
            row |= effect_row(effects.get(number) or Effect(reason="the other versions are compared with this one"))
        yield Finding(lineage.labels | row)


def _final(study: Study, lineage: Lineage) -> Finding:
    sides = ("the final prompt", "the initial prompt")
    last = max(lineage.tested, default=0)
    if not last or 0 not in lineage.tested:
        reason = "the starting prompt and a learned one must each be tested, as self-reflection does"
        return Finding(lineage.labels | {"n": 0, "events": 0} | effect_row(Effect(reason=reason)), sides=sides)
    at = shared(lineage.tested[0], lineage.tested[last])
    initial, final = lineage.tested[0].on(at), lineage.tested[last].on(at)
    effect = _effects(study, {0: initial, last: final}, "brier")[last]
    row = {"final_number": last, "initial_brier": mean(initial.answers.loss), "final_brier": mean(final.answers.loss)}
    blind = "it learned from a split that ignores time" if lineage.labels["time_blind"] else None
    caveat = model_caveats([initial, final], study.settings, blind)
    return Finding(lineage.labels | size_of(final.answers) | row | effect_row(effect), effect.clustered, sides, caveat)


def _over_versions(lineage: Lineage) -> StudiedForecaster:
    """The learner as a forecaster whose Brier on a case is the mean over its versions, on the cases of them all."""
    versions = list(lineage.tested.values())
    at = shared(*versions)
    cases = lineage.learner.answers.cases
    brier = np.mean([version.on(at).answers.loss for version in versions], axis=0)
    return lineage.learner.with_answers(unstored_answers(cases, at, np.abs(cases.outcome[at] - np.sqrt(brier))))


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
