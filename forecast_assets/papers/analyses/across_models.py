"""The conversation paper's associations across models: shrinkage against gain, and dialogue score against size."""

import re
from collections.abc import Sequence

import numpy as np

from forecast_assets.evaluation.paired import holm
from forecast_assets.papers.analyses.conversation import SPLITS, TIME_BLIND
from forecast_assets.papers.analyses.study import Setup, Study
from forecast_assets.settings import Settings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.papers import ASSOCIATION_WORDS, ASSOCIATIONS
from forecast_assets.utils.grouping import grouped

MIN_MODELS = 3
# Up to seven models, that is every order of them.
_PERMUTATIONS = 9999
# "8b" in llama-3.1-8b, and "360M" in SmolLM2-360M. Not the "7b" of mixtral-8x7b.
_SIZE_IN_ID = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])", re.IGNORECASE)


def conversation_models(study: Study, convergence: Sequence[Row], dialogues: Sequence[Row]) -> list[Row]:
    """A row per model and split, from the rows of `convergence` and `dialogue_scores`.

    It takes the form of conversation that the most models have run. Two names for one model count once.
    """
    against_basic = [row for row in convergence if row["method"] == "basic" and row["n"]]
    stages = {(row["forecaster"], row["stage"]): row for row in against_basic}
    scores = {row["forecaster"]: row.get("score") for row in dialogues}
    talks = [subject for subject in study.subjects if (subject.name, "raw") in stages]
    forms = (
        {talk.about["model_id"] or talk.model: talk for talk in alike}
        for alike in grouped(talks, lambda talk: talk.apart_from()).values()
    )
    chosen = max(forms, key=lambda form: (len(form), -len(next(iter(form.values())).options)), default={})
    rows = []
    for talk in chosen.values():
        for split in SPLITS:
            figures = {
                "improvement": stages[talk.name, "raw"].get("improvement"),
                "delta_weight": stages.get((talk.name, split), {}).get("delta_weight"),
                "score": scores[talk.name],
                "parameters_billions": _size(study, talk),
            }
            missing = [ASSOCIATION_WORDS[name] for name, value in figures.items() if value is None]
            labels = {"model": talk.model, "forecaster": talk.name, "split": split, "time_blind": split == TIME_BLIND}
            rows.append(labels | figures | {"reason": f"not known: {', '.join(missing)}" if missing else None})
    return rows


def associations(models: Sequence[Row], alpha: float) -> list[Row]:
    """Spearman's correlation of each pair of figures over the rows of `conversation_models`, per split."""
    rows = []
    for split, own in grouped(models, "split").items():
        family = [{"split": split, "time_blind": split == TIME_BLIND} | _tested(own, x, y) for x, y in ASSOCIATIONS]
        for row, p in zip(family, holm([row.get("p_value") for row in family]), strict=True):
            rows.append(row | {"p_holm": p, "verdict": _verdict(row, p, alpha)})
    return rows


def _tested(models: Sequence[Row], x: str, y: str) -> Row:
    points = np.array([(row[x], row[y]) for row in models if row[x] is not None and row[y] is not None])
    row = {"x": x, "y": y, "models": len(points)}
    if len(points) < MIN_MODELS:
        reason = f"it needs {MIN_MODELS} models with both figures, and has {len(points)}"
        if x == "parameters_billions" and len(models) > len(points):
            reason += ". Set parameters_billions under [experiments.conversation]"
        return row | {"reason": reason}
    if not np.ptp(points, axis=0).all():
        return row | {"reason": "one of the figures is the same for every model"}
    from scipy.stats import permutation_test, rankdata, zscore

    of_x, of_y = zscore(rankdata(points, axis=0)).T
    test = permutation_test(
        (of_x,),
        lambda shuffled, axis: np.mean(shuffled * of_y, axis=axis),
        permutation_type="pairings",
        n_resamples=_PERMUTATIONS,
        random_state=0,
    )
    return row | {"spearman": float(test.statistic), "p_value": float(test.pvalue)}


def _verdict(row: Row, p: float | None, alpha: float) -> str:
    if p is None:
        return f"undecided: {row['reason']}"
    if p >= alpha:
        return f"undecided: {row['models']} models show no clear association"
    x, y = ASSOCIATION_WORDS[row["x"]], ASSOCIATION_WORDS[row["y"]]
    return f"{y} {'rises' if row['spearman'] > 0 else 'falls'} with {x} across these {row['models']} models"


def stated_sizes(settings: Settings) -> dict[str, float]:
    """Billions of parameters per model, from any experiment's table."""
    return {name: size for table in settings.experiments.values() for name, size in table.parameters_billions.items()}


def _size(study: Study, setup: Setup) -> float | None:
    if stated := stated_sizes(study.home.settings).get(setup.model):
        return stated
    size = _SIZE_IN_ID.search(setup.about["model_id"] or "")
    return float(size[1]) / (1000 if size[2] in "mM" else 1) if size else None
