"""Writes docs/dashboard.png from the demo, in about 70 s: scripts/python tests/make_screenshot.py"""

import io
import subprocess
from collections.abc import Iterable

from PIL import Image

from harness.browser import browser_page
from harness.tools import BINARY, ROOT, free_port

# From the storm's alert until just after its peak.
STORM_MS = 1600


def hear(lines: Iterable[str], words: str) -> None:
    next(line for line in lines if words in line)


def main() -> None:
    address = f"127.0.0.1:{free_port()}"
    demo = subprocess.Popen([BINARY, "demo", "--listen", address], stdout=subprocess.PIPE, text=True)
    try:
        assert demo.stdout
        # After the aircraft's story every panel has something to show, and then the storm comes again.
        hear(demo.stdout, "fleet alert resolved")
        with browser_page() as page:
            page.goto(f"http://{address}/#pipeline=tide&stream=harbour")
            hear(demo.stdout, "harbour  novelty alert firing")
            page.wait_for_timeout(STORM_MS)
            # Any change of address refreshes the page at once.
            with page.expect_response(lambda response: "moment" in response.url):
                page.evaluate("location.hash += '&moment'")
            page.locator("#verdict:has(h2.physical):has(.firing:not(.over))").wait_for()
            Image.open(io.BytesIO(page.screenshot())).convert("RGB").quantize().save(
                ROOT / "docs/dashboard.png", optimize=True
            )
    finally:
        demo.terminate()


if __name__ == "__main__":
    main()
