"""The part of a case's page about one forecaster: its answer, and every prompt, search and reply behind it."""

import json
from collections.abc import Iterator, Sequence

from forecast_assets.backtesting.trails import TrailStep
from forecast_assets.explorer.controls import Part
from forecast_assets.explorer.visit import Visit
from forecast_assets.forecasters.names import shown_name
from forecast_assets.report.blocks import (
    Block,
    Facts,
    Folded,
    Heading,
    Link,
    Links,
    Notes,
    Plots,
    Quotation,
    WebLink,
    case_link,
    dollars,
    forecaster_link,
    number,
    percent,
)
from forecast_assets.report.case_details import CaseDetails, recorded
from forecast_assets.report.case_plots import CaseScale, whole_answer
from forecast_assets.report.case_text import answer_text, cut_short, dialogue_lines, lineage_lines
from forecast_assets.report.funnel import reason_name
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.redaction import redacted

CALLS_PER_PAGE = 20


def call_link(text: str, case_id: str, forecaster: str, call: int) -> Link:
    """To the page of a transcript that has this call, counted from 1, which is then the one unfolded."""
    page = (call - 1) // CALLS_PER_PAGE + 1
    return Link(text, "case", id=case_id, forecaster=forecaster, page=page if page > 1 else None, call=call)


def transcript(visit: Visit, details: CaseDetails, scale: CaseScale, everyone: Link) -> Iterator[Part]:
    """For the version that `details` names. `everyone` leads back to the list of forecasts."""
    assert details.version
    name, case = shown_name(details.version), details.case
    versions = [
        case_link(
            "Its current version" if row["current"] else f"Its version {row['version']}", row["case_id"], row["name"]
        )
        for row in details.answers
        if row["forecaster"] == details.version["forecaster"] and row["name"] != name
    ]
    yield from (Heading(forecaster_link(name)), Links([everyone, *versions]))
    if not details.forecasts:
        why = "".join(f": {reason_name(row['reason']).lower()}" for row in details.exclusions)
        yield f"It has not answered this case{why}."
        return
    (forecast,) = details.forecasts
    yield from _answer(case, scale, forecast)
    work: list[Part] = [*_conversation_and_details(forecast), *_learned_prompt(details.lineage(forecast["prompt_id"]))]
    if steps := details.trails.get(forecast["trail_id"]):
        work.append(Heading("What it searched for and read", nested=True))
        work += (_step(step, details.audits.get("passage", [])) for step in steps)
    if forecast["reasoning"]:
        work[:0] = Heading("Its reasoning", nested=True), Quotation(forecast["reasoning"])
    calls = _calls(visit, details, forecast)
    # Whoever follows a link to a call, or to the next page of them, should not have to scroll for it.
    yield from (*calls, *work) if visit.text("call") or visit.text("page") else (*work, *calls)


def _answer(case: Row, scale: CaseScale, forecast: Row) -> Iterator[Block]:
    facts = {
        "Said": answer_text(case, forecast) if forecast["probability"] is None else percent(forecast["probability"]),
        "CRPS" if scale.has_range else "Brier": forecast["loss"] is not None and number(forecast["loss"]),
        "Not scored": forecast["left_out"] and reason_name(forecast["left_out"]),
        "Live": forecast["live"] and f"stored on {forecast['predicted_at']:%Y-%m-%d %H:%M}",
        "Cost": forecast["cost_usd"] and dollars(forecast["cost_usd"]),
    }
    yield Facts({label: value for label, value in facts.items() if value})
    if members := forecast["members"]:
        yield Links(["Computed from:", *(case_link(member, case["case_id"], member) for member in members)])
    yield Plots(whole_answer(case, forecast))


def _conversation_and_details(forecast: Row) -> Iterator[Block]:
    own = recorded(forecast)
    if own.rounds:
        yield Heading("The conversation", nested=True)
    for place, (probability, dialogues) in enumerate(own.rounds, 1):
        title = f"Round {place}: {counted(len(dialogues), 'dialogue')}, after which the group said {probability:.4f}"
        yield Folded(title, [Quotation("\n".join(dialogue_lines(one))) for one in dialogues] or ["None was completed."])
    if own.other:
        yield Folded("What else it recorded", [Quotation(json.dumps(own.other, ensure_ascii=False, indent=1))])


def _learned_prompt(lineage: list[Row]) -> Iterator[Block]:
    if lineage:
        last = lineage[-1]
        yield Heading("Its learned instructions", nested=True)
        yield Folded(f"Instructions {last['prompt_id']}", [Quotation(last["text"])])
        yield Folded("Where they came from", [Quotation("\n".join(lineage_lines(lineage)))])
        yield Folded("The last critique", [Quotation(last["critique"])] if last["critique"] else [])


def _step(step: TrailStep, audits: Sequence[Row]) -> Folded:
    def short(text: str) -> str:
        # Before it is cut, since a part of a key would not be recognised.
        return cut_short(redacted(text))

    def document(found: Row) -> Iterator[Block]:
        day = found["captured_at"][:10]
        name = WebLink(found["title"] or found["url"] or found["document_id"], found["url"])
        yield Links([name, f"captured {day}" if found["proven"] else f"UNPROVEN, published {day}"])
        yield Quotation(found["text"])

    start = f"{step.number}. " + (f"({step.sample}) " if step.sample else "")
    if step.result is not None:
        title = f"{start}{'Failed to call' if step.failed else 'Called'} {short(step.tool)}"
        return Folded(title, [Quotation(step.asked), Quotation(step.result)])
    leaking = {row["document_id"] for row in audits if row["states_outcome"]}
    flag = ". The audit flagged a passage" if any(one["document_id"] in leaking for one in step.documents) else ""
    documents = [block for found in step.documents for block in document(found)]
    if step.tool == "read":
        return Folded(f"{start}Read “{short(step.documents[0]['title'] or step.asked)}”{flag}", documents)
    title = f"{start}Searched for “{short(step.asked)}”: {counted(len(step.documents), 'hit')}{flag}"
    whole = [] if short(step.asked) == step.asked else [Quotation(step.asked)]
    return Folded(title, [*whole, *(documents or ["Nothing was found."])])


def _calls(visit: Visit, details: CaseDetails, forecast: Row) -> Iterator[Part]:
    call_ids = forecast["call_ids"] or []
    pager = visit.paged(len(call_ids), CALLS_PER_PAGE)
    if not call_ids:
        yield (
            "It was imported, so no prompt is stored." if forecast["kind"] == "imported" else "It has no stored prompt."
        )
        return
    calls, unfolded = details.calls(call_ids[pager.rows]), visit.number("call") or pager.offset + 1
    yield Heading("Its prompts and replies", nested=True)
    for place, call_id in enumerate(call_ids[pager.rows], pager.offset + 1):
        title = f"Prompt {place:,} of {len(call_ids):,}"
        if call := calls.get(call_id):
            yield Folded(f"{title}: {call['step']}", list(_call(call)), open=place == unfolded)
        else:
            yield f"{title} is not in this archive."
    yield pager


def _call(call: Row) -> Iterator[Block]:
    yield Quotation(call["prompt"])
    if call["reasoning"]:
        yield from (Heading("Thinking", nested=True), Quotation(call["reasoning"]))
    yield from (Heading("Reply", nested=True), Quotation(call["reply"]))
    yield Folded("Its tokens' log-probabilities", [Quotation(call["logprobs"])] if call["logprobs"] else [])
    about = (
        call["served_by"] or call["model"],
        f"{call['input_tokens']:,} tokens in and {call['output_tokens']:,} out",
        call["cost_usd"] and dollars(call["cost_usd"]),
        call["finish_reason"] and f"finish reason: {call['finish_reason']}",
        f"called {call['called_at']:%Y-%m-%d %H:%M}",
    )
    yield Notes([" · ".join(filter(None, about))])
