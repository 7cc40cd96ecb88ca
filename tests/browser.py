"""Opens a page in the system's Chromium and says what went wrong."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_FAULTS = """async () => {
    const faults = [];
    const root = document.documentElement;
    if (root.scrollWidth > root.clientWidth) faults.push("the page is wider than the window");
    for (const image of document.images) {
        if (!image.naturalWidth) faults.push(`broken image: ${image.alt}`);
        if (!image.src.startsWith("data:image/svg")) continue;
        const bytes = Uint8Array.from(atob(image.src.split(",")[1]), c => c.charCodeAt(0));
        const parsed = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "text/xml");
        const svg = document.body.appendChild(parsed.documentElement);
        const frame = svg.getBoundingClientRect();
        for (const text of svg.querySelectorAll("text")) {
            const box = text.getBoundingClientRect();
            const out = Math.max(frame.left - box.left, box.right - frame.right,
                                 frame.top - box.top, box.bottom - frame.bottom);
            if (out > 2) faults.push(`clipped in "${image.alt}": ${text.textContent}`);
        }
        svg.remove();
    }
    return faults;
}"""


@dataclass
class Visit:
    errors: list[str] = field(default_factory=list)
    """From scripts and the console, with broken images and labels cut off at a figure's edge."""
    requests: list[str] = field(default_factory=list)
    """For anything but the page itself. None is let through."""
    text: str = ""


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


def watched(page, allowed):
    """Collects the page's errors, and stops its requests for any address that is not `allowed`."""
    found = Visit()

    def stop(route):
        found.requests.append(route.request.url)
        route.abort()

    page.on("pageerror", lambda error: found.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and found.errors.append(line.text))
    page.route(lambda address: not allowed(address), stop)
    return found


def visit(path, screenshot=None, width=1200):
    address = path.resolve().as_uri()
    with chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": 800})
        found = watched(page, lambda requested: requested == address)
        page.goto(address)
        found.text = page.inner_text("body")
        if screenshot:
            page.screenshot(path=screenshot, full_page=True)
        found.errors += page.evaluate(_FAULTS)
    return found
