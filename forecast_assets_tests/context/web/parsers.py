"""Stand-ins for a parser that goes wrong, in a module that the extraction processes can import."""

import os
import time


def crash(*_):
    os._exit(1)


def hang(*_):
    time.sleep(600)
