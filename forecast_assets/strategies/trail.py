"""Logs a case's searches and reads, whoever makes them, so that they can be shown, audited and made again."""

from dataclasses import dataclass, replace
from typing import Any

from forecast_assets.llm.model import ToolUse
from forecast_assets.llm.tools import as_text, error_text
from forecast_assets.questions.case import Case, Corpus, Document, Hit, SearchError
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.redaction import redacted, without_issued_keys


def recording(case: Case, log: list[ToolUse]) -> Case:
    """The case, with each of its searches and reads added to `log`."""
    return replace(case, corpus=_LoggedCorpus(case.corpus, log)) if case.corpus else case


def repeated(corpus: Corpus, tool: str, arguments: dict[str, Any]) -> str:
    """The uncut result that a logged search or read has now."""
    try:
        return as_text(getattr(corpus, tool)(**arguments))
    except SearchError as error:
        return error_text(error)


@dataclass(frozen=True)
class _LoggedCorpus:
    corpus: Corpus
    log: list[ToolUse]

    @property
    def fingerprint(self) -> str:
        return self.corpus.fingerprint

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        hits: list[Hit] = self._logged("search", query=query, limit=limit)
        return hits

    def read(self, document_id: str) -> Document:
        document: Document = self._logged("read", document_id=document_id)
        return document

    def _logged(self, tool: str, **arguments: Any) -> Any:
        # Before the search, so that the stored query gives the same result when it is made again.
        arguments = redacted({k: without_issued_keys(v) if isinstance(v, str) else v for k, v in arguments.items()})

        def log(result: str, failed: bool) -> None:
            self.log.append(ToolUse(tool, as_text(arguments), result, failed, digest(result), self.corpus.fingerprint))

        try:
            result = getattr(self.corpus, tool)(**arguments)
        except SearchError as error:
            log(error_text(error), True)
            raise
        log(as_text(result), False)
        return result
