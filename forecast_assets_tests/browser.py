"""A real browser, for the report and for Dagster's UI."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.skip("no Chromium or Chrome is on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=found) as browser:
        yield browser
