"""Chromium, from PATH."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from harness.programs import installed

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--no-proxy-server",
    "--disable-lcd-text",
]


@contextmanager
def browser_page(width: int = 1920, height: int = 1080) -> Iterator[Page]:
    chromium = installed("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=FLAGS) as browser:
        yield browser.new_page(viewport={"width": width, "height": height})
