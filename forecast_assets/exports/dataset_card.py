"""A pack's dataset card: what it holds, what it leaves out, and whose data it is."""

import pyarrow as pa

from forecast_assets.exports.pack_format import PackManifest, file_of, packable_tables
from forecast_assets.imports.credits import CREDITS
from forecast_assets.store.store import Store
from forecast_assets.utils.safe_text import markdown_table

_SOURCES = """
    SELECT source, origin, count(*) AS cases, count(DISTINCT event_id) AS events, count(outcome) AS settled,
        min(as_of)::DATE AS first, max(as_of)::DATE AS last
    FROM case_outcomes SEMI JOIN packed USING (market_id) GROUP BY ALL ORDER BY ALL
"""
_TERMS = {
    "kalshi": "Kalshi's data terms restrict sharing and AI use. Get its consent before you pass this pack on.",
    "polymarket": "Polymarket's terms restrict redistribution. Get its agreement before you pass this pack on.",
    "metaculus": "Metaculus requires written permission to train or evaluate AI models on its data.",
    "manifold": "Manifold allows academic, personal and non-commercial use. Commercial AI training needs its licence.",
}


def dataset_card(store: Store, manifest: PackManifest, markets: pa.Table) -> str:
    sources = store.rows(_SOURCES, packed=markets)
    tables = packable_tables()
    files = ((file_of(name), f"{rows:,}", tables[name].doc) for name, rows in manifest.rows.items() if rows)
    heads = ", ".join(f"`{head}`" for head in manifest.seal_heads) or "none: the archive was not sealed"
    return "\n\n".join(
        [
            "# SYNTHETIC backtest pack\n\nIts markets, evidence and results were invented by the sandbox."
            if manifest.synthetic
            else "# Backtest pack",
            "Questions as they stood at fixed instants, with the prices and evidence known then, and their outcomes. "
            f"Made by forecast-assets on {manifest.created_at:%Y-%m-%d}. `forecast import pack PATH` restores it.",
            "## Cases",
            markdown_table(
                ("source", "origin", "cases", "events", "with an outcome", "first as_of", "last as_of"),
                (list(row.values()) for row in sources),
            ),
            "## Files",
            markdown_table(("file", "rows", "one row is"), files),
            "Times are UTC. Each column's description is in its Parquet metadata.",
            "## Left out",
            _listed(manifest.left_out) or "Nothing. Restored, it gives the same prompts, scores and leaderboard.",
            "Superseded rows, and markets that have no case, are never packed. A snapshot whose text is left out "
            "stays as an empty row of the pipeline `withheld`: its leaks still exclude cases, but prompts that used it "
            "differ.",
            "## Terms and credit",
            _listed(_terms(store.rows("SELECT DISTINCT source, origin FROM packed", packed=markets), manifest)),
            "## Seals",
            f"The head of the archive's chain: {heads}. The files in `seals/` list the hashes of the original record "
            "files, from which these tables were drawn. `manifest.json` lists the hashes of this pack's own files. "
            "They show damage, but not who made the pack: trust its forecasts as far as you trust its maker.\n",
        ]
    )


def _terms(sources: list[dict], manifest: PackManifest) -> list[str]:
    if manifest.synthetic:
        return ["Invented data, free of any third party's terms."]
    terms = []
    if any(row["origin"] == "forecastbench" for row in sources):
        terms.append(f"{CREDITS['forecastbench']} It was reshaped, and may be passed on only under that licence.")
    if any(row["origin"] == "prophet-arena" for row in sources):
        terms.append(f"{CREDITS['prophet-arena']} It was reshaped.")
    own = {row["source"] for row in sources if row["origin"] != "forecastbench"}
    terms += [text for source, text in _TERMS.items() if source in own]
    if any(row["origin"] == "user" for row in sources):
        terms.append("Rows of the origin `user` come from the maker's own files, under the maker's terms.")
    if manifest.rows["snapshots"]:
        terms.append("Snapshots summarise or quote web pages, whose publishers keep their rights.")
    return terms or ["The sources' own terms apply."]


def _listed(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
