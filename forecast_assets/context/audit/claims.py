"""Finds the answer to a question about an occurrence or a number."""

import re
from collections.abc import Sequence

from forecast_assets.context.audit.sentences import Sentence, pattern
from forecast_assets.context.audit.subject import Claim, Term, numbers_in
from forecast_assets.context.audit.words import Word, answers_to, names_in, stem

# Words on either side of a verb that can belong to its statement, and that can be its doer.
_REACH, _BESIDE = 16, 5
# So near the deadline, "it did not happen" and a figure called final are results.
_LAST_DAYS = 3
_WINNING = {stem("win"), stem("elect")}
_NEGATED = re.compile(r"(?:\b(?:not|never|no|neither|nor|without|yet to|nearly|almost)|n't)(?: \S+){0,3} $", re.I)
_DID_NOT = re.compile(r"\b(?:did not|didn't|failed to|(?:was|were) not|will not|won't)(?: \w+ly| be)? $", re.I)
_DID = re.compile(r"\b(?:did|voted(?: \S+){0,2} to|agreed to|decided to|managed to|announced(?: \S+){0,3}) $")
# In "a proposed ban" or "the approved drugs" the verb only describes. After "to" it is still to come.
_NO_ACT = re.compile(r"\b(?:a|an|the|to|to be|being|of|for|its|their|newly|recently-|had|had been) $", re.I)
_HEADLINE = re.compile(r"(?:wins|resigns|quits|loses|concedes|approves|passes|rejects|cuts|upholds|dies)$", re.I)
_MEASURED = pattern(r"""
    was|were|rose|fell|grew|climbed|dropped|increased|decreased|declined|slowed|eased|accelerated|jumped|surged|soared
    slipped|dipped|plunged|ticked|edged|held|stood|came in|came to|closed|ended|finished|settled|reached|hit|topped
    totall?ed|recorded|reported|measured|registered|posted|peaked|surpassed|crossed|broke|exceeded|grossed|earned|showed
    remained|expanded|contracted|shrank|delivered|received|confirmed|put|added
""")
_FINAL = pattern(r"final|official(?:ly)?|certified|confirmed")


def settles(sentence: Sentence, claim: Claim, question: str) -> bool:
    """Whether the sentence answers the claim, either way."""
    if claim.threshold is not None and _gives_figure(sentence, claim, claim.threshold, question):
        return True
    return claim.threshold is None and claim.timing.begun and _tells_occurrence(sentence, claim, question)


def covered(terms: Sequence[Term], words: list[Word]) -> float:
    """The share of the terms that the words mention, where a name counts double."""
    names, meanings = names_in(words), {word.meaning for word in words}
    found = sum(2 * term.name.among(names) if term.name else term.meaning in meanings for term in terms)
    return found / sum(2 if term.name else 1 for term in terms) if terms else 1


def _tells_occurrence(sentence: Sentence, claim: Claim, question: str) -> bool:
    asked = {answer: at for at, term in enumerate(claim.terms) if not term.name for answer in answers_to(term.meaning)}
    for place, word in enumerate(sentence.words):
        if word.meaning not in asked or not (start := _told_at(sentence, word, claim)):
            continue
        at = asked[word.meaning]
        if _same_parties(claim, at, sentence.words, place) and sentence.reports(start[0], claim.timing, question):
            return True
    return False


def _told_at(sentence: Sentence, verb: Word, claim: Claim) -> tuple[int] | None:
    """Where the verb's phrase starts, if it tells of something done or finally not done."""
    lead = sentence.text[: verb.start]
    if denial := _DID_NOT.search(lead):
        return (denial.start(),) if claim.timing.due_within(_LAST_DAYS) or claim.timing.kind == "in" else None
    if _NEGATED.search(lead):
        return None
    done = _DID.search(lead) or ((verb.past or _HEADLINE.match(verb.text)) and not _NO_ACT.search(lead))
    return (verb.start,) if done else None


def _same_parties(claim: Claim, at: int, words: list[Word], place: int) -> bool:
    doer, rest = claim.terms[:at], claim.terms[at + 1 :]
    near = words[max(place - _REACH, 0) : place + _REACH]
    beside = words[max(place - _BESIDE, 0) : place + _BESIDE]
    if claim.terms[at].meaning in _WINNING and (len(rest) > 2 or any(term.name for term in rest)):
        # Whoever has won that very contest, the question is answered.
        if covered(rest, near) > 0.7:
            return True
        if doer and covered(doer, beside) >= 0.6 and covered(rest, near) >= 0.4:
            return True
    others = doer + rest
    named = [term for term in others if term.name]
    return (
        bool(others)
        and covered(others, near) >= 0.7
        and covered(named, near) >= 0.66
        and covered(doer or rest, beside) > 0
    )


def _gives_figure(sentence: Sentence, claim: Claim, threshold: float, question: str) -> bool:
    timing, verbs = claim.timing, list(_MEASURED.finditer(sentence.text))
    if not verbs or not claim.terms or covered(claim.terms, sentence.words) < 0.5:
        return False
    for verb in verbs:
        before, after = sentence.clause(verb.start())
        # A figure of another size is about something else.
        figures = [number for number in numbers_in(after) if threshold / 4 <= number <= threshold * 4 or threshold < 1]
        if not figures or _NEGATED.search(before) or not sentence.reports(verb.start(), timing, question):
            continue
        if _FINAL.search(before + after) and timing.due_within(_LAST_DAYS):
            return True
        if timing.kind == "by":
            crossed = figures[0] < threshold if claim.downward else figures[0] >= threshold
            if crossed and covered(claim.terms, sentence.words) >= 0.6:
                return True
        elif timing.due_within(0) and (timing.kind == "on" or timing.named_in(before + after)):
            return True
    return False
