"""What a pipeline is told about an event: its wording, and never its prices."""

from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from forecast_assets.questions.case import Market
from forecast_assets.store.store import Store


@dataclass(frozen=True, slots=True)
class Topic:
    event_id: str
    title: str
    markets: tuple[Market, ...]

    @property
    def description(self) -> str:
        """What pages and snapshots are compared with. Questions come first, since embedders read only the start."""
        parts = [self.title, *(m.question for m in self.markets), *(m.rules for m in self.markets)]
        return "\n".join(dict.fromkeys(filter(None, parts)))


def load_topics(store: Store, event_ids: list[str]) -> list[Topic]:
    """The events in their latest wording, in the order given."""
    rows = store.rows(
        """
        SELECT event_id, title, market_id, question, coalesce(rules, '') AS rules, close_at
        FROM wanted JOIN markets USING (event_id) LEFT JOIN events USING (event_id)
        ORDER BY place, market_id
        """,
        wanted=pa.table({"event_id": pa.array(event_ids, pa.string()), "place": pa.arange(0, len(event_ids))}),
    )
    topics = []
    for (event_id, title), group in groupby(rows, lambda row: (row.pop("event_id"), row.pop("title"))):
        markets = tuple(Market(**row) for row in group)
        topics.append(Topic(event_id, title or markets[0].question, markets))
    return topics
