"""Serving the explorer."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module

from forecast_assets.api.archive import Folder, listed, open_home
from forecast_assets.explorer.app import create_app
from forecast_assets.explorer.serving import guarded_server, listen, printable_address


def view(
    *, port: int = 3001, host: str = "127.0.0.1", allow_hosts: str | Sequence[str] = (), home: Folder = None
) -> None:
    """Print the explorer's address, which holds its token, and serve it until interrupted. Port 0 takes a free one.

    `allow_hosts` are further names by which browsers may reach it.
    """
    opened = open_home(home)
    server = guarded_server(create_app(opened), opened, [host, *listed(allow_hosts)])
    with listen(host, port) as listener, suppress(KeyboardInterrupt), ThreadPoolExecutor(1) as thread:
        print(printable_address(opened, listener), flush=True)
        # On a thread, since a notebook's own has an event loop running.
        serving = thread.submit(server.run, [listener])
        try:
            # While the user opens the address, so that the first plot does not wait for it.
            import_module("matplotlib.backends.backend_svg")
            serving.result()
        finally:
            server.should_exit = True
