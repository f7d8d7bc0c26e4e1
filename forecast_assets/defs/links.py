"""Links from Dagster's pages to the explorer. Both are on one port, so a link holds no host, port or token."""

import dagster as dg

from forecast_assets.explorer.addresses import address

MOUNT = "/explorer"
# For an asset's description, which is on the first screen of its page.
OPEN_THE_EXPLORER = f"\n\n[Open the explorer]({MOUNT}/)"


def explorer_link(page: str, **query: str | None) -> dict[str, dg.MetadataValue]:
    """As an entry of metadata."""
    return {"explorer": dg.MetadataValue.url(address(page, query, base=MOUNT))}
