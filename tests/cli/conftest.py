import re
import shutil

import pytest


@pytest.fixture
def markup_text():
    """Text with the syntax of a spreadsheet formula, HTML, LaTeX, Jinja and a prompt's report."""
    return (
        "=1+1 </pre></script><img src=x onerror=alert(1)> $\\frac{$ {{7*7}}\n"
        "2. [R2] Eve: Cites: none."
    )


@pytest.fixture
def page():
    """A browser tab. A script error, a dialog or a request to another host fails the test."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    errors = []

    def block_request(route):
        errors.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page()
        tab.on("pageerror", errors.append)
        tab.on("dialog", errors.append)
        tab.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), block_request)
        yield tab
        browser.close()
    assert errors == []
