"""The answer in a few sentences: who leads, on what, by how much, how sure that is, and what would settle it.

The terminal, the report and Dagster's UI all show these words. Nothing is tested here.
"""

import re
from collections.abc import Iterator, Sequence

from forecast_assets.report.results import RankGroup, Results, is_users
from forecast_assets.report.verdicts import Lead, lead_in_words, what_would_settle
from forecast_assets.store.tables.results import MARKET
from forecast_assets.utils.phrases import listed

MOST_NAMES = 3


def headline(results: Results, types: Sequence[Results] = (), brief: bool = False) -> list[str]:
    """Short paragraphs, of which the first is the answer.

    They cover the first group with prices and the first without, for each of `types`, by default every type of
    question. If `brief`, they cover only the first of all those groups.
    """
    groups = [(own, group) for own in types or results.types for group in own.first_groups]
    answer, *details = _paragraphs(
        results, [_GroupLeader(own, group) for own, group in (groups[:1] if brief else groups)]
    )
    paragraphs = [results.label + answer, *details, *results.notes]
    if results.sample and results.sample.others_seen:
        paragraphs.append(
            "These verdicts do not allow for every version that has seen the test. `forecast compare` does."
        )
    return paragraphs


def _paragraphs(results: Results, leaders: Sequence["_GroupLeader"]) -> list[str]:
    if not leaders:
        unranked = "The stored results have no ranks. Run `forecast evaluate`."
        return [unranked if results.scored else "There are no scored forecasts yet."]
    advice = [what_would_settle(results, leader.lead) if leader.lead else "" for leader in leaders]
    shared = len(leaders) > 1 and len(set(advice)) == 1 and not any(any(leader.users_best()) for leader in leaders)
    paragraphs: list[str] = []
    for leader, own_advice in zip(leaders, advice, strict=True):
        details = " ".join(filter(None, (*leader.details(), "" if shared else own_advice, *leader.users_best())))
        paragraphs += [f"{leader.answer()} {details}".strip()] if paragraphs else [leader.answer(), details]
    return list(filter(None, (*paragraphs, advice[0] if shared else "")))


class _GroupLeader:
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
        loss = self.results.words.loss
        subject = f"Its {loss} lead"
        apart = sum(group.priced == self.group.priced and bool(group.members) for group in self.results.groups) > 1
        if not self.leader["rank"]:
            ranked = "only the baselines have" if self.group.rows[0]["rank"] else "nobody has"
            standing, subject = f"{ranked} a rank so far", f"The {loss} lead of {self.name}"
        elif self.above:
            standing = f"{_called(self.above[0]['forecaster'])} leads, and {self.name} comes closest"
            standing += " in its rank group" if apart else ""
        elif len(tied := [row["forecaster"] for row in self.group.rows if row["rank"] == self.leader["rank"]]) > 1:
            standing, subject = f"{listed(map(_called, tied), MOST_NAMES)} share the lead", f"The lead of {self.name}"
        else:
            standing = f"{_called(self.name)} {'leads its rank group' if apart else 'leads'}"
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
