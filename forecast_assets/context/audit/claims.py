"""Finds the answer to a question about an occurrence or a number."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from forecast_assets.context.audit.sentences import Sentence, pattern
from forecast_assets.context.audit.subject import PERCENTAGE, Claim, Term, numbers_in
from forecast_assets.context.audit.words import (
    Word,
    answers_to,
    capital_runs,
    is_listed,
    meaning_of,
    names_in,
    stem,
    word_set,
)

# Words on either side of a verb that can belong to its statement, and that can be its doer.
_REACH, _BESIDE = 16, 5
# So near the deadline, "it did not happen" and a figure called final are results.
_LAST_DAYS = 3
# A figure this close to the threshold, told of the very thing that is named, is the one asked about.
_NEAR = 0.2
_WINNING = {stem("win"), stem("elect")}
_NEGATED = re.compile(r"(?:\b(?:not|never|no|neither|nor|without|yet to|nearly|almost)|n't)(?: \S+){0,3} $", re.I)
_DID_NOT = re.compile(r"\b(?:did not|didn't|failed to|(?:was|were) not|will not|won't)(?: \w+ly| be)? $", re.I)
_DID = re.compile(
    r"\b(?:did|voted(?: \S+){0,4} to|(?:agreed|decided|managed) to|began"
    r"|(?:announced|secured|claimed|completed|celebrated|declared|won|received|granted)(?: (?!to )\S+){0,3}) $"
)
# "Birdied the last hole to win", and not "needed a birdie to win" or "was favoured to win".
_BY_A_FEAT = re.compile(
    r"^(?!.*\b(?:is|are|was|were|be|been|need\w*|tried|hoped|vowed|promised|failed|bid|favou?r\w*|at \S+ to $))"
    r".*\b(?:[a-z]+ed|came|fought)\b.* to $"
)
_IS_WINNER = re.compile(r"\b(?:is|was|as) the (?:projected )?$")
_AWARDED = re.compile(
    r"""went to ["'A-Z]|(?:named|declared) |called .{0,40}\b(?:race|election|state) for [A-Z]"""
    r"|(?:captured|claimed|took|received|lifted|hoisted|collected|earned)(?: \S+){1,7} (?i:title|trophy|prize|crown)\b"
    r"|(?:took|taken) the chec?[kq]\w+ flag|finished (?:\w+ ){0,2}(?:second|runner-up)\b"
)
_TO_TAKE = re.compile(r"(?:claim|take|capture|lift) (?:the|\w+day's) [A-Z]")
_OTHER_SENSE = re.compile(
    r"left (?:for|to|on)\b|(?:cut|hit|shut|quit|beat) (?:is|are|was|has|will|would|could|remains|of)\b"
)
_TOOK_PLACE = re.compile(r"\w+ (?:began|has begun|started|took (?:effect|place)|was (?:announced|signed|completed))\b")
_RESOLVED = re.compile(r"(?<!\bbe )\b(?:resolved|settled)(?: to| as)?:? \W?(?:yes|no)\b(?!\W{0,2} ?(?:if|when))", re.I)
# In "a proposed ban" or "the approved drugs" the verb only describes. After "to" it is still to come.
_NO_ACT = re.compile(r"\b(?:a|an|the|to|to be|being|of|for|its|their|newly|recently-|had|had been|gets?) $", re.I)
_HEADLINE = re.compile(r"(?:wins|resigns|quits|loses|concedes|approves|passes|rejects|cuts|upholds|dies)$", re.I)
_MEASURED = pattern(r"""
    was|were|rose|fell|grew|climbed|dropped|increased|decreased|declined|slowed|eased|accelerated|jumped|surged|soared
    slipped|dipped|plunged|ticked|edged|held|stood|came in|came to|closed|ended|finished|settled|reached|hit|topped
    totall?ed|recorded|reported|measured|registered|posted|peaked|surpassed|crossed|broke|exceeded|grossed|earned|showed
    remained|expanded|contracted|shrank|delivered|received|confirmed|put|added
    won|scored
""")
_LEADS_TO_A_NUMBER = re.compile(
    r"(?!aimed|valued|priced|pegged)\w+(?: (?:to|an?|out|at|up|down|past|over|just|only))* \$?\d"
)
_SHORT_OF = {
    downward: re.compile(rf"\b(?:near(?:ly)?|short of|towards?|close to|from|by|almost|{wrong_side}) \$?\d[\d,.]*")
    for downward, wrong_side in ((False, "below|under"), (True, "above|over"))
}
# Words of a question that a report of the figure need not repeat.
_UNITS = frozenset(
    meaning_of(word)
    for word in word_set("price close rate value level total index trade point percent settle report add gross million")
)
# Words for the kind of contest, which a report that names the contest need not repeat.
_KINDS = frozenset(map(meaning_of, word_set("title championship election women men singles pro professional public")))
_FINAL = pattern(r"final|official(?:ly)?|certified|confirmed")


def settles(sentence: Sentence, claim: Claim, question: str) -> bool:
    """Whether the sentence answers the claim, either way."""
    if _RESOLVED.search(sentence.text) and covered(claim.terms, sentence.words, 0) >= 0.7:
        return True
    if claim.threshold is not None:
        return _gives_figure(sentence, claim, claim.threshold, question)
    return claim.timing.begun and _tells_occurrence(sentence, claim, question)


def covered(terms: Sequence[Term], words: list[Word], if_none: float = 1) -> float:
    """The share of the terms that the words mention. A name counts double, and a title or country half."""
    if not terms:
        return if_none
    names, meanings = names_in(words), {word.meaning for word in words}
    # A long name is seldom another word too, and papers write "bitcoin".
    names |= {word.stem for word in words if len(word.stem) > 6}
    if stem("elect") in meanings:
        meanings.add(stem("election"))
    weights = [2 if term.essential else 0.5 if term.name else 1 for term in terms]
    found = (term.name.among(names) if term.name else term.meaning in meanings for term in terms)
    return sum(weight * hit for weight, hit in zip(weights, found, strict=True)) / sum(weights)


def _tells_occurrence(sentence: Sentence, claim: Claim, question: str) -> bool:
    verbs = [(at, term) for at, term in enumerate(claim.terms) if term.acts and not term.name]
    asked = {answer: at for at, term in verbs for answer in answers_to(term.meaning)}
    winning = next((at for at, term in verbs if term.meaning in _WINNING), None)
    for place, word in enumerate(sentence.words):
        if winning is not None and word.text.islower() and _AWARDED.match(sentence.text, word.start):
            at, start = winning, None if _NEGATED.search(sentence.text[: word.start]) else word.start
        elif winning is not None and _TO_TAKE.match(sentence.text, word.start):
            at, start = winning, word.start if _BY_A_FEAT.search(sentence.text[: word.start]) else None
        elif word.meaning in asked:
            at, start = asked[word.meaning], _told_at(sentence, word, claim)
        else:
            continue
        told = start is not None and sentence.reports(start, claim.timing, question)
        if told and _same_parties(claim, at, sentence.words, place):
            return True
    return False


def _told_at(sentence: Sentence, verb: Word, claim: Claim) -> int | None:
    """Where the verb's phrase starts, if it tells of something done or finally not done."""
    lead = sentence.text[: verb.start]
    if denial := _DID_NOT.search(lead):
        return denial.start() if claim.timing.due_within(_LAST_DAYS) or claim.timing.kind == "in" else None
    if _NEGATED.search(lead) or _OTHER_SENSE.match(sentence.text, verb.start):
        return None
    finite = (verb.past or _HEADLINE.match(verb.text)) and not _NO_ACT.search(lead)
    as_noun = _TOOK_PLACE.match(sentence.text, verb.start) or (verb.text == "winner" and _IS_WINNER.search(lead))
    achieved = verb.meaning in _WINNING and _BY_A_FEAT.search(lead)
    return verb.start if finite or achieved or _DID.search(lead) or (as_noun and is_listed(verb)) else None


def _same_parties(claim: Claim, at: int, words: list[Word], place: int) -> bool:
    doer, rest = claim.terms[:at], claim.terms[at + 1 :]
    near = words[max(place - _REACH, 0) : place + _REACH]
    beside = _without_owners(words[max(place - _BESIDE, 0) : place + _BESIDE + 1], claim)
    if any(term.essential for term in rest):
        rest = tuple(term for term in rest if term.name or term.meaning not in _KINDS)
    if claim.terms[at].meaning in _WINNING and (len(rest) > 2 or any(term.essential for term in rest)):
        # Whoever has won that very contest, the question is answered.
        if covered([_in_full(term) for term in rest], near) > 0.7:
            return True
        # A report may leave out the contest's place, but one that names another contest is about that one.
        unnamed = [term for term in rest if not term.name]
        partly = covered(rest, near) >= 0.5 and all(_is_known(run, claim) for run in capital_runs(near))
        return covered(doer, beside, 0) >= 0.6 and (partly or covered(unnamed, near, 0) > 0.5)
    target = words[place + 1 : place + 4]
    if rest and rest[0].essential and target and target[0].capital and not _is_known(target, claim):
        return False
    others = doer + rest
    named = [term for term in others if term.essential]
    # Two names in full leave little doubt, whatever else the question says of them.
    enough = 0.55 if len(named) > 1 and covered(named, near) == 1 else 0.7
    return covered(others, near, 0) >= enough and covered(named, near) >= 0.66 and covered(doer or rest, beside) > 0


def _in_full(term: Term) -> Term:
    return replace(term, name=replace(term.name, needs=term.name.needs | term.name.parts)) if term.name else term


def _is_known(words: list[Word], claim: Claim) -> bool:
    return covered([term for term in claim.terms if term.name], words, 0) > 0


def _without_owners(words: list[Word], claim: Claim) -> list[Word]:
    """In "Hale's partner resigned", Hale did nothing."""
    meanings = {term.meaning for term in claim.terms}
    owners = [
        place
        for place, (following, owned) in enumerate(zip_longest(words[1:], words[2:]))
        if following.text == "s" and owned and not owned.capital and owned.meaning not in meanings
    ]
    return words[owners[0] + 1 :] if owners else words


def _gives_figure(sentence: Sentence, claim: Claim, threshold: float, question: str) -> bool:
    timing = claim.timing
    if not _names_the_quantity(claim, sentence.words, nouns_needed=False):
        return False
    for verb in _measuring_verbs(sentence):
        before, after = sentence.clause(verb)
        if not _figures(after, threshold) or _NEGATED.search(before):
            continue
        # A name that comes only after the clause is not whose figure it is.
        so_far = [word for word in sentence.words if word.start < verb + len(after)]
        near = any(abs(figure - threshold) <= _NEAR * threshold for figure in _figures(after, threshold))
        named = _names_the_quantity(claim, so_far, nouns_needed=not near)
        if not named or not sentence.reports(verb, timing, question):
            continue
        if _FINAL.search(before + after) and timing.due_within(_LAST_DAYS):
            return True
        if timing.kind == "by" and _crosses(after, threshold, claim):
            return True
        if timing.kind != "by" and timing.due_within(0) and (timing.kind == "on" or timing.named_in(before + after)):
            return True
    return False


def _measuring_verbs(sentence: Sentence) -> list[int]:
    """Where each starts: the usual ones, and any other in the past tense that a number follows closely."""
    text = sentence.text
    others = (word.start for word in sentence.words if word.past and _LEADS_TO_A_NUMBER.match(text, word.start))
    acting = (start for start in others if not _NO_ACT.search(text, 0, start))
    return sorted({*(verb.start() for verb in _MEASURED.finditer(text)), *acting})


def _names_the_quantity(claim: Claim, words: list[Word], nouns_needed: bool) -> bool:
    named = [term for term in claim.terms if term.essential]
    nouns = [term for term in claim.terms if not term.name and term.meaning not in _UNITS]
    if named and not nouns_needed:
        nouns = []
    return bool(named or nouns) and covered(named, words) >= 0.66 and covered(nouns, words) >= 0.5


def _figures(text: str, threshold: float) -> list[float]:
    """The numbers of the threshold's size: any other is about something else."""
    return [number for number in numbers_in(text) if threshold / 10 <= number <= threshold * 4 or threshold < 1]


def _crosses(text: str, threshold: float, claim: Claim) -> bool:
    # A change is no level: "gained 70%" and "fell by $90" are not prices below 250.
    levels = _SHORT_OF[claim.downward].sub(" ", text if claim.percent else PERCENTAGE.sub(" ", text))
    reached = [figure for figure in _figures(levels, threshold) if figure >= threshold / 4 or threshold < 1]
    return bool(reached) and (reached[0] <= threshold if claim.downward else reached[0] >= threshold)
