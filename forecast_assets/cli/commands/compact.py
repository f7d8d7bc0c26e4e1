"""`forecast compact`."""

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say


@app.command()
def compact() -> None:
    """Merge small record files into a cache, for speed."""
    home = open_home()
    done = home.compact()
    if done.copies:
        say(f"Queries read {done.copies:,} merged copies in place of {done.files:,} record files.")
        say(f"Written now: {done.written:,}. They take {done.size / 1e6:,.1f} MB in {home.merged}, a cache.")
    else:
        say("There is nothing to merge yet.")
    if done.removed:
        say(f"Stale temporary files and replaced copies removed: {done.removed:,}.")
