import json
import math
import subprocess
import sys
import threading
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest
from playwright.sync_api import expect

from tests.mock_server import build_completion

GROUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def viewer_process(server, markup_text):
    """`relayloop view live.toml`, on a free loopback port."""
    Path("live.toml").write_text(
        f"""
        rounds = 1
        episodes = 2
        trust = {{ rule = "fixed", initial = 0.33 }}
        world = {{ question = {json.dumps(markup_text)}, reliability = 0.8, probe = false }}
        models.served = {{ name = "smol", url = "{server.url}" }}
        network = {{ kind = "edges", edges = [["witness", "{GROUP}"], ["{GROUP}", "reader"]] }}
        cast.witness.kind = "source"
        cast."{GROUP}" = {{ kind = "human", relay = {{ rule = "fixed", count = 3 }} }}
        cast.reader.kind = "model"
        sweep = {{ model = ["exact", "served"], "lineage.pose" = [0, 1] }}
        """
    )
    command = [sys.executable, "-c", "from relayloop.cli.main import main; main()"]
    command += ["view", "live.toml", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


def check_opening(page, markup_text):
    expect(page.locator("#applied")).to_contain_text("lineage.pose = 1")
    expect(page.locator("#findings")).to_contain_text("repeats that pose as new observations")
    expect(page.locator("#question")).to_have_text(markup_text)
    expect(page.locator(".trust-label")).to_have_text("0.33")
    expect(page.locator("#agent-name")).to_have_text("reader")
    expect(page.locator("tr[data-series=belief]")).to_contain_text(f"{3 * math.log(4):.2f}")
    expect(page.locator("tr[data-series=reached]")).to_contain_text(f"{math.log(4):.2f}")


def check_settings(page):
    page.get_by_label("lineage.pose").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#settings-error")).to_contain_text("Not applied")
    expect(page.locator("#applied")).to_contain_text("lineage.pose = 1")
    page.get_by_role("button", name="0", exact=True).click()
    expect(page.locator("#findings")).to_contain_text("reader (exact): 0 of 1 agent misled")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#round-label")).to_have_text("Before round 0")
    expect(page.get_by_label("trust.initial")).to_have_value("0.33")


def check_served_model(page, server):
    is_released = threading.Event()

    def respond_when_released(prompt, request):
        is_released.wait(timeout=60)
        return build_completion({"Yes": -0.5, "No": -1.0})

    server.responder = respond_when_released
    page.get_by_label("model", exact=True).select_option(label="served")
    page.get_by_role("button", name="Step").click()
    expect(page.get_by_role("status")).to_contain_text("Loading the model served")
    is_released.set()
    page.locator(".node[data-name=reader]").click()
    page.get_by_role("tab", name="Prompt").click()
    expect(page.locator("pre.prompt")).to_contain_text("[R4]")
    request, _ = server.requests[-1]
    assert page.locator("pre.prompt").text_content() == request["messages"][0]["content"]
    page.get_by_role("button", name="Next episode").click()
    expect(page.get_by_role("spinbutton", name="Episode")).to_have_value("1")


def check_phone_layout(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_text("Settings").click()
    expect(page.get_by_label("lineage.pose")).to_be_hidden()
    page.get_by_label("Agent", exact=True).select_option(GROUP)
    page.get_by_role("tab", name="Transcript").click()
    expect(page.locator(".reports")).to_contain_text(f"posted by {GROUP}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("img").count() == 0


def check_only_local_requests_are_served(url, process_id):
    connections = psutil.Process(process_id).net_connections()
    listeners = [connection for connection in connections if connection.status == "LISTEN"]
    assert {listener.laddr.ip for listener in listeners} == {"127.0.0.1"}
    for headers in ({"Host": "example.org"}, {"Origin": "http://example.org"}):
        with pytest.raises(HTTPError, match="403"):
            urlopen(Request(url, headers=headers))


def test_a_session_in_a_browser(page, viewer_process, server, markup_text):
    url = viewer_process.stdout.readline().split()[1]
    page.goto(url)
    check_opening(page, markup_text)
    check_settings(page)
    check_served_model(page, server)
    check_phone_layout(page)
    check_only_local_requests_are_served(url, viewer_process.pid)
