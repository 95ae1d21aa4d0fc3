import re

from relayloop import bench, sim
from relayloop.cli.reports.page import Lead, Section, write_page
from relayloop.cli.reports.run_explorer import sample_runs

READ_VISIBLE_RUN = """run => ({
    labels: Object.fromEntries([...run.querySelectorAll('.node:not(.unseen)')]
        .map(node => [node.dataset.id, node.querySelector('.number').textContent])),
    edges: [...run.querySelectorAll('path:not(.unseen, .hidden-citation)')]
        .map(edge => [edge.dataset.parent, edge.dataset.id]),
    posed: [...run.querySelectorAll('.node.posed')].map(node => node.dataset.id),
    uncited: [...run.querySelectorAll('.node.uncited')].map(node => node.dataset.id),
})"""


def test_a_human_is_shown_with_faults_true_lineage_and_the_numbers_of_its_prompt(page):
    overrides = {"replicates": 1, "lineage.pose": 0.4, "lineage.drop": 0.3}
    results = sim.run("lost-citations", overrides)
    section = Section("Inside a run", runs=sample_runs(results))
    path = write_page(results.directory, "", Lead("", "", [], {}), [section])
    page.goto(path.resolve().as_uri())
    assert "assistants-1 (model: exact)" in page.locator(".moment").inner_html()
    page.locator(".moment").select_option("round 4, people-2")
    shown = page.locator(".run").evaluate(READ_VISIBLE_RUN)

    prompt = page.locator(".prompt pre:visible").text_content()
    transcript = results.transcript(0, 4, "people-2")
    assert prompt == bench.render(transcript)
    lines = re.findall(r"^\d+\. \[(R\d+)\] .*?: Cites: (.*?)\.", prompt, re.M)
    labels = shown["labels"]
    assert [labels[report.id] for report in transcript.reports] == [number for number, _ in lines]
    assert len(labels) == len(lines)
    assert {(labels[parent], labels[child]) for parent, child in shown["edges"]} == {
        (parent, number) for number, cites in lines for parent in re.findall(r"R\d+", cites)
    }

    reports = results.reports
    is_uncited = (reports["cites"].map(len) == 0) & (reports["observed"].map(len) == 0)
    assert shown["posed"] == list(reports["id"][reports["posed"]]) != []
    assert shown["uncited"] == list(reports["id"][is_uncited]) != []

    [belief] = results.beliefs.query("round == 4 and agent == 'people-2'").to_dict("records")
    assert belief["reached_log_odds"] != belief["exact_log_odds"]
    row = page.locator(".values:visible tr", has_text="true lineage").inner_text()
    assert row.endswith(f"{belief['reached_log_odds']:+.2f}")
    page.locator(".node.posed").first.click()
    assert "Posed: it appears as a new observation" in page.locator(".selection").inner_text()
