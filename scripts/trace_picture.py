"""Makes figures/trace.png and transcript.png from a simulated run: python scripts/trace_picture.py

It needs Playwright, and `chromium` on the path.
"""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import lampi
from lampi.trace import Trace
from lampi.viewer.page import page, write

ROOT = Path(__file__).parents[1]
ANSWERS = {
    "researcher": ["Tides keep a timetable.", "Turbines corrode at sea."],
    "critic": ["Slack water gives nothing.", "Ships have managed."],
    "editor": "Predictable, but costly.",
}

with TemporaryDirectory() as folder, sync_playwright() as playwright:
    os.environ["LAMPI_HOME"] = folder
    os.chdir(ROOT / "examples")
    result = lampi.run(Path("research.lampi"), "tidal power", simulate=True, answers=ANSWERS, journal=True)
    path = write(f"{folder}/trace.html", page(Trace(result).timeline, "research.lampi"))
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    tab = browser.new_page(viewport={"width": 1120, "height": 640}, color_scheme="light", offline=True)
    tab.goto(Path(path).as_uri())
    tab.locator(".card.message").nth(1).click()
    tab.keyboard.press("Escape")
    tab.keyboard.press("ArrowRight")
    tab.screenshot(path=ROOT / "figures/trace.png")
    tab.click("#to-transcript")
    tab.locator("article.model button").last.click()
    tab.locator("#transcript").evaluate("view => view.scrollTop = 0")
    tab.screenshot(path=ROOT / "figures/transcript.png")
