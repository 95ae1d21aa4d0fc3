import re

import pytest

from relayloop import sim
from relayloop.cli.reference import render_reference
from relayloop.sim.scenario.plugin_tables import PLUGIN_TABLES


@pytest.fixture(scope="module")
def sections():
    """The text of each section of the reference, by its title."""
    section_texts = render_reference().split("\n## ")[1:]
    return dict(text.split("\n", 1) for text in section_texts)


def list_row_names(markdown_table):
    return re.findall(r"^\| `([^`]+)` \|", markdown_table, re.M)


def test_each_schema_class_has_a_section_with_all_of_its_keys(sections):
    schema = sim.json_schema()
    expected = [list(table["properties"]) for table in (schema, *schema["$defs"].values())]
    key_tables = [re.search(r"\| Key \|(.+\n)+", text)[0] for text in sections.values()]
    assert sorted(map(list_row_names, key_tables)) == sorted(expected)


@pytest.mark.parametrize("key", PLUGIN_TABLES)
def test_each_built_in_plugin_is_listed(sections, key):
    (section,) = [text for title, text in sections.items() if re.search(rf"[\[.]{key}\]", title)]
    plugin_table = section.partition("| Parameters |")[2]
    assert list_row_names(plugin_table) == list(PLUGIN_TABLES[key].BUILT_INS)


def test_keys_that_accept_a_distribution_are_marked(sections):
    marked_keys = {
        (title, key)
        for title, text in sections.items()
        for key in re.findall(r"^\| `(\w+)` \| [^|]*, or a distribution \|", text, re.M)
    }
    assert marked_keys == {
        ("`[world]`", "reliability"),
        ("`[trust]`", "initial"),
        ("`[cast.NAME]`", "reliability"),
        ("`[cast.NAME]`", "bias"),
    }
    assert "A distribution" in sections
