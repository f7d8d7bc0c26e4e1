"""`forecast compact`."""

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say


@app.command()
def compact() -> None:
    """Merge small record files for speed, and repair both caches."""
    from forecast_assets.context.corpus.index import check_index

    home = open_home()
    done = home.compact()
    check_index(home)
    if done.damaged:
        say(f"Damaged merged copies, now replaced: {done.damaged:,}.")
    if done.copies:
        say(f"Queries read {done.copies:,} merged copies in place of {done.files:,} record files.")
        say(f"Written now: {done.written:,}. They take {done.size / 1e6:,.1f} MB in {home.merged}, a cache.")
    else:
        say("There is nothing to merge yet.")
    if done.removed:
        say(f"Stale temporary files and replaced copies removed: {done.removed:,}.")
