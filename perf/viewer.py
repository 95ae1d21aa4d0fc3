"""Time the viewer's steps in Chromium, with 200 rule-based agents: `python -m perf.viewer`."""

import shutil
import subprocess
import sys
import time

import psutil
from playwright.sync_api import Page, sync_playwright

CASES = {
    "shared-assistant": ["shared-assistant"],
    "lost-citations, 200 people": ["lost-citations", "--set", "cast.people.count=200"],
    "200 people who all hear each other": ["shared-assistant", "--set", "network.degree=198"],
}

# It resolves in the frame after the one that paints the new step.
_CLICK_AND_WAIT = """(id) => new Promise((resolve) => {
  new MutationObserver((records, observer) => {
    if (document.body.getAttribute("aria-busy") === "true") return;
    observer.disconnect();
    requestAnimationFrame(() => requestAnimationFrame(resolve));
  }).observe(document.body, { attributes: true });
  document.getElementById(id).click();
})"""


def measure_child_cpu_seconds() -> float:
    """Return the CPU time of all child processes: the server, the browser and its driver."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure_steps(page: Page, url: str) -> list[tuple[float, float]]:
    """Return the CPU and wall seconds of each step of a new run at `url`, from click to paint."""
    page.goto(url)
    page.locator("body[aria-busy=false]").wait_for(timeout=120_000)
    page.evaluate(_CLICK_AND_WAIT, "reset")
    timings = []
    while page.locator("#step").is_enabled():
        cpu_start, wall_start = measure_child_cpu_seconds(), time.perf_counter()
        page.evaluate(_CLICK_AND_WAIT, "step")
        wall_seconds = time.perf_counter() - wall_start
        timings.append((measure_child_cpu_seconds() - cpu_start, wall_seconds))
    return timings


def main() -> None:
    """Print the time of each step of each of `CASES`."""
    command = [sys.executable, "-c", "from relayloop.cli.main import main; main()", "view"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, arguments in CASES.items():
            with subprocess.Popen(
                [*command, *arguments, "--port", "0"], stdout=subprocess.PIPE, text=True
            ) as server:
                try:
                    timings = measure_steps(page, server.stdout.readline().split()[1])
                finally:
                    server.kill()
            steps = ", ".join(f"{cpu:.2f} ({wall:.2f})" for cpu, wall in timings)
            print(f"{name}: CPU (wall) seconds by step: {steps}", flush=True)


if __name__ == "__main__":
    main()
