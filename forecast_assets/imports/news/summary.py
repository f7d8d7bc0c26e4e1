"""What an import of news did, in words."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from rich.filesize import decimal

from forecast_assets.imports.documents.load import ImportedDocuments
from forecast_assets.utils.phrases import counted, listed


@dataclass
class ImportedNews(ImportedDocuments):
    """`plan` states the sizes. `failed_days` gives the reason for each day that is missing or damaged.

    Of `cases_searched`, `cases_with_news` find an article that is about their question. A dry run has only `plan`.
    """

    plan: list[str] = field(default_factory=list)
    dry_run: bool = False
    bytes_read: int = 0
    days: int = 0
    failed_days: dict[str, str] = field(default_factory=dict)
    cases: int = 0
    cases_searched: int = 0
    cases_with_news: int = 0

    def lines(self) -> list[str]:
        if self.dry_run:
            return [*self.plan, *self.notes, *filter(None, [self.failure()]), "Nothing was stored."]
        first = f"Imported {counted(self.documents, 'article')} of {counted(self.days, 'day')}"
        lines = [f"{first}, from {decimal(self.bytes_read)}." if self.documents else "No news was added."]
        if self.cases_searched:
            sample = f", in a sample of {self.cases_searched:,}" if self.cases_searched < self.cases else ""
            share = f"{self.cases_with_news / self.cases_searched:.0%} of the {counted(self.cases, 'case')}"
            lines.append(f"{share} now find a document about their question{sample}.")
        return lines + super().lines()[1:]

    def failure(self) -> str:
        """Empty if no day failed."""
        by_reason = defaultdict(list)
        for day, reason in sorted(self.failed_days.items()):
            by_reason[reason].append(date.fromisoformat(day))
        named = [f"{_spans_of(days)} ({reason})" for reason, days in by_reason.items()]
        return f"Missing or damaged: {counted(len(self.failed_days), 'day')}. {'; '.join(named)}." if named else ""


def runs_of(days: Iterable[date]) -> list[list[date]]:
    numbered = groupby(enumerate(days), key=lambda pair: pair[1].toordinal() - pair[0])
    return [[day for _, day in run] for _, run in numbered]


def _spans_of(days: Iterable[date]) -> str:
    return listed((f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs_of(days)), 20)
