"""The answer in a few sentences: who leads, on what, by how much, how sure that is, and what would settle it.

The terminal, the report and Dagster's UI all show these words. Nothing is tested here.
"""

import re
from collections.abc import Iterator, Sequence

from forecast_assets.evaluation.doubts import CAUSES
from forecast_assets.evaluation.lead import Lead
from forecast_assets.evaluation.paired import rounded_up
from forecast_assets.evaluation.results import MARKET, RankGroup, Results, is_users
from forecast_assets.evaluation.typed.results import typed_results
from forecast_assets.utils.phrases import counted, listed

MOST_NAMES = 3


def headline(results: Results, groups: Sequence[RankGroup] | None = None) -> list[str]:
    """Short paragraphs, of which the first is the answer. By default on the first group of each kind and type."""
    races = [_Race(results, group) for group in groups or results.first_groups]
    if not groups:
        races += [_Race(typed, group) for typed in typed_results(results) for group in typed.groups[:1]]
    answer, *details = _paragraphs(results, races)
    if not (sample := results.sample):
        return [answer, *details]
    unshown = "These verdicts do not allow for every version that has seen the test. `forecast compare` does."
    return [sample.label + answer, *details, *sample.notes(), *[unshown] * bool(sample.others_seen)]


def _paragraphs(results: Results, races: Sequence["_Race"]) -> list[str]:
    if not races:
        outdated = "These results were computed by an earlier release. Run `forecast evaluate`."
        return [outdated if results.scored else "There are no scored forecasts yet."]
    advice = [what_would_settle(results, race.lead) if race.lead else "" for race in races]
    shared = len(races) > 1 and len(set(advice)) == 1 and not any(any(race.users_best()) for race in races)
    paragraphs: list[str] = []
    for race, own_advice in zip(races, advice, strict=True):
        details = " ".join(filter(None, (*race.details(), "" if shared else own_advice, *race.users_best())))
        paragraphs += [f"{race.answer()} {details}".strip()] if paragraphs else [race.answer(), details]
    return list(filter(None, (*paragraphs, advice[0] if shared else "")))


def lead_in_words(results: Results, lead: Lead, after: Lead | None = None) -> str:
    """Such as `+0.0213 (95% interval …; 175 events on 9 dates; fixed test): it is better`.

    The sample and the test are not repeated if they are those of `after`.
    """

    def facts(one: Lead) -> list[str]:
        return [one.sample, f"{one.pair['test']} test"] if one.span else [one.sample]

    said = [fact for fact in facts(lead) if not (after and fact in facts(after))]
    if lead.span:
        said.insert(0, lead.span if after else f"{results.confidence} interval {lead.span}")
    brackets = f" ({'; '.join(said)})" if said else ""
    return f"{lead.size:+z.4f}{brackets}: {_how_sure(results, lead)}"


def what_would_settle(results: Results, lead: Lead) -> str:
    """A sentence, or nothing if the pair is settled or cannot be tested."""
    pair, settings = lead.pair, results.settings
    if pair["events"] < settings.min_events:
        return f"A verdict needs {settings.min_events} events."
    if lead.doubts:
        return " ".join(CAUSES[cause].remedy for cause in lead.doubts)
    if lead.established or pair["p_value"] is None or (lead.direction and results.exploratory):
        return ""
    if lead.few_dates:
        return (
            f"{lead.these_dates.capitalize()} cannot establish who is better, because the cases of one week share "
            "their luck. To settle it, add dates in other weeks, not more events."
        )
    if lead.direction:
        return "That may not carry over to other dates. To settle it, add dates in other weeks."
    if pair["p_value"] < settings.alpha:
        return "Taken alone and looked at once, the gap would count. To settle it, test this pair on new cases."
    if not pair["more_events"]:
        return f"There are enough events to detect a gap of {settings.target_effect:g}, so any gap is likely smaller."
    weeks = f", spread over {counted(rounded_up(pair['more_dates']), 'more week')}" if pair["more_dates"] else ""
    events = counted(rounded_up(pair["more_events"]), "more event")
    return f"Telling a gap of {settings.target_effect:g} would take about {events}{weeks}."


def _how_sure(results: Results, lead: Lead) -> str:
    pair, settings = lead.pair, results.settings
    if not lead.doubts:
        return _how_clear(results, lead)
    if pair["p_value"] is not None and pair["p_value"] < settings.alpha and pair["events"] >= settings.min_events:
        return f"not established, because {lead.doubt}"
    return f"{_how_clear(results, lead)}, and {lead.doubt}"


def _how_clear(results: Results, lead: Lead) -> str:
    pair = lead.pair
    if lead.direction and results.exploratory:
        return f"it did {lead.direction} on these development cases"
    if lead.direction:
        return f"it is {lead.direction}" if lead.established else f"it did {lead.direction} on {lead.these_dates}"
    if pair["p_value"] is None:
        return pair["verdict"].removeprefix("undecided: ").partition(", and the lead of ")[0]
    if pair["events"] < results.settings.min_events:
        return "too few events to call"
    if pair["p_value"] < results.settings.alpha:
        return f"undecided, given {'repeated looks' if pair['test'] == 'sequential' else 'the many pairs tested'}"
    return "too close to call"


class _Race:
    """One rank group's leader, and the pair that says how far ahead it is."""

    def __init__(self, results: Results, group: RankGroup) -> None:
        self.results, self.group = results, group
        self.field = [row for row in group.members if row["rank"]] or group.members[:1] or group.rows
        self.leader = self.field[0]
        self.name = self.leader["forecaster"]
        self.leads = results.leads(group, self.name)
        baselines = [row for row in group.rows if row["role"] == "baseline"]
        self.above = [row for row in baselines if row["rank"] and row["rank"] < (self.leader["rank"] or 0)]
        rivals = (row["forecaster"] for row in (*self.above, *self.field, *baselines))
        self.lead = next((self.leads[name] for name in rivals if name in self.leads), None)

    def answer(self) -> str:
        subject = f"Its {self.results.loss} lead"
        apart = sum(group.priced == self.group.priced and bool(group.members) for group in self.results.groups) > 1
        if not self.leader["rank"]:
            ranked = "only the baselines have" if self.group.rows[0]["rank"] else "nobody has"
            standing, subject = f"{ranked} a rank so far", f"The {self.results.loss} lead of {self.name}"
        elif self.above:
            standing = f"{_called(self.above[0]['forecaster'])} leads, and {self.name} comes closest"
            standing += " in its rank group" * apart
        elif len(tied := [row["forecaster"] for row in self.group.rows if row["rank"] == self.leader["rank"]]) > 1:
            standing, subject = f"{listed(map(_called, tied), MOST_NAMES)} share the lead", f"The lead of {self.name}"
        else:
            standing = f"{_called(self.name)} leads{' its rank group' * apart}"
        opening = f"On {self.group.questions}, {standing}."
        return f"{opening} {subject} {self._over(self.lead)}." if self.lead else opening

    def details(self) -> Iterator[str]:
        if self.results.by_name[self.name]["unfinished"]:
            yield f"{self.name} is unfinished, so this is on only part of its cases."
        yield from self._market()
        yield self._name_pattern() or self._could_be_best()

    def _over(self, lead: Lead, after: Lead | None = None) -> str:
        own_test = ", in a test of its own," if lead.other == MARKET else ""
        return f"over {_called(lead.other)}{own_test} is {lead_in_words(self.results, lead, after)}"

    def _market(self) -> Iterator[str]:
        if not (lead := self.leads.get(MARKET)):
            return
        if lead is not self.lead:
            yield f"Its lead {self._over(lead, self.lead)}."
        if lead.direction == "better" and len(self.field) > 1:
            (market,) = (row for row in self.group.rows if row["forecaster"] == MARKET)
            fate = "could still be best" if market["could_be_best"] else "is still beaten"
            yield f"Allowing for having picked the best of {len(self.field):,}, the market {fate}."

    def _could_be_best(self) -> str:
        names = [_called(row["forecaster"]) for row in self.group.rows if row["could_be_best"]]
        if len(self.field) < 2 or not names:
            return ""
        compared = sum(row["could_be_best"] is not None for row in self.group.rows)
        who = f"{len(names):,} of the {compared:,}" if len(names) > MOST_NAMES else f"Only {listed(names)}"
        return f"{who} could be best{self._on_these_dates}."

    def _name_pattern(self) -> str:
        """Points out a word, such as a strategy's name, that divides those who lead from those whom they beat."""
        words = {row["forecaster"]: re.findall(r"[^\W\d_]{3,}", row["forecaster"]) for row in self.field}
        beaten = {name for name, lead in self.leads.items() if lead.direction == "better"}
        for word in words[self.name]:
            having = [name for name in words if word in words[name]]
            rest = self.field[len(having) :]
            if min(len(having), len(rest)) >= 3 and all(
                row["forecaster"] not in having and (row["beaten_by"] in having or row["forecaster"] in beaten)
                for row in rest
            ):
                return (
                    f'Those with "{word}" in their names did better{self._on_these_dates}: they hold the first '
                    f"{len(having):,} places, and each of the other {len(rest):,} is beaten by one of them."
                )
        return ""

    @property
    def _on_these_dates(self) -> str:
        return f" on {self.lead.these_dates}" if self.lead and self.lead.few_dates else ""

    def users_best(self) -> Iterator[str]:
        best = next(filter(is_users, self.field), None)
        if best is None or best is self.leader:
            return
        yield f"The best of your own, {best['forecaster']}, has rank {best['rank']:,}."
        leads = self.results.leads(self.group, best["forecaster"])
        if lead := leads.get(MARKET) or leads.get(self.name):
            yield f"Its lead {self._over(lead, self.lead)}."


def _called(name: str) -> str:
    return "the market" if name == MARKET else name
