"""The `forecast` command: parsing and printing only. Each module in commands/ adds its own to `app`."""

import atexit
import errno
import gc
import signal
import sys
import traceback

from forecast_assets.cli.app import app
from forecast_assets.errors import ForecastError
from forecast_assets.utils.disk import explaining_a_full_disk, full_disk_error
from forecast_assets.utils.modules import modules_in
from forecast_assets.utils.progress import notice
from forecast_assets.utils.redaction import redacting_output


def main() -> None:
    # Imports make millions of objects that live to the end. At its usual pace the collector keeps walking over them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A script's background job starts with SIGINT ignored, and Dagster would then ignore SIGTERM as well.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A traceback may quote a file or a reply.
    sys.excepthook = lambda *raised: notice("".join(traceback.format_exception(*raised)).rstrip())
    # A library that cleans up after a full disk meets it again.
    sys.unraisablehook = lambda raised: None if full_disk_error(raised.exc_value) else sys.__unraisablehook__(raised)
    modules_in("forecast_assets.cli.commands")
    try:
        with explaining_a_full_disk(), redacting_output():
            app(prog_name="forecast")
    except ForecastError as error:
        notice(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        notice(f"error: {error}")
        sys.exit(1)
