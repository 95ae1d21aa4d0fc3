import re

import pandas as pd
from playwright.sync_api import expect

from relayloop import bench, sim
from relayloop.cli.reports import write_report

PHONE_WIDTH = 390


def test_the_page_shows_the_sent_prompts_and_escapes_markup(page, server, markup_text):
    scenario = {
        "replicates": 8,
        "show": ["final_mae"],  # a figure's cost is in proportion to its panels
        "world": {"question": markup_text, "sources": {markup_text: {"reliability": 0.8}}},
        "models": {markup_text: {"name": "m", "url": server.url}},
        "sweep": {"model": ["naive", markup_text], "trust.initial": [0.0, 1.0]},
    }
    results = sim.run(scenario)
    page.goto(write_report(results).resolve().as_uri())
    sent_prompts = [request["messages"][0]["content"] for request, _ in server.requests]
    last_option = 11
    page.get_by_label("Run").select_option(index=last_option)
    last_run = 26  # 12 of the 32 runs are listed: the first 3 of each condition
    for round_index, has_unseen_reports in ((0, True), (4, False)):
        page.locator(".moment:visible").select_option(index=round_index)
        prompt = page.locator(".prompt pre:visible").text_content()
        assert prompt in sent_prompts
        instruction = "Instruction: Answer the question. Reply with only Yes or No."
        assert prompt == bench.render(results.transcript(last_run, round_index), instruction)
        assert bool(page.locator(".unseen:visible").count()) == has_unseen_reports
    assert len(re.findall(r"^\d+\. \[", prompt, re.M)) == len(results.graph(last_run).reports)

    pdf_paths = list((results.directory / "figures").glob("*.pdf"))
    assert page.locator("img").count() == len(pdf_paths) == 7
    assert "<img src=x" in page.locator("body").inner_text()
    assert "95% interval" in page.locator(".lead").inner_text()
    assert pd.read_csv(results.directory / "contrasts.csv")["model"][0] == f"'{markup_text}"
    links = page.get_by_role("link", name="PDF").evaluate_all("links => links.map(a => a.href)")
    assert sorted(links) == sorted(path.resolve().as_uri() for path in pdf_paths)
    for title in ("What was asked", "What happened", "What the words mean"):
        expect(page.get_by_role("heading", name=title)).to_be_in_viewport()

    page.set_viewport_size({"width": PHONE_WIDTH, "height": 800})
    image = page.locator("img").first
    assert image.bounding_box()["width"] < PHONE_WIDTH
    page.get_by_label("Enlarge").first.check()
    assert image.bounding_box()["width"] > PHONE_WIDTH
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_WIDTH
