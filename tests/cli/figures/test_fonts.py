import warnings
from pathlib import Path

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.cli.figures import fonts, plot_provenance, save
from relayloop.cli.figures.canvas import draw_offscreen

UNIQUE_CHARACTER = "\N{LINEAR B SYLLABLE B008 A}"


def plot_author(name):
    context = EvidenceContext("Is it so?", 0.5, sources={name: KnownReliability(0.8)})
    with draw_offscreen():
        return plot_provenance(
            Transcript.from_reports(context, [Report("a", name, observed=(True,))])
        )


def assert_no_glyph_is_missing(name):
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        panel = plot_author(name)
        panel.figure.canvas.draw()
    return panel


def write_font(path, character):
    builder = FontBuilder(1000, isTTF=True)
    glyph_names = [".notdef", "a"]
    builder.setupGlyphOrder(glyph_names)
    builder.setupCharacterMap({ord(character): "a"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in glyph_names})
    builder.setupHorizontalMetrics(dict.fromkeys(glyph_names, (500, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Test Script", "styleName": "Regular"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)


def test_names_in_other_scripts_are_drawn_with_no_installed_font(monkeypatch):
    monkeypatch.setattr(fonts, "_list_installed_fonts", list)
    panel = assert_no_glyph_is_missing("王伟 김민준 さくら محمد Юля")
    save(panel, "graph")
    assert b"/CIDFontType2" not in Path("graph.pdf").read_bytes()  # it must hold TrueType outlines


def test_an_installed_font_covers_a_further_script(monkeypatch, tmp_path):
    write_font(tmp_path / "font.ttf", UNIQUE_CHARACTER)
    monkeypatch.setattr(fonts, "_list_installed_fonts", lambda: [str(tmp_path / "font.ttf")])
    assert_no_glyph_is_missing(UNIQUE_CHARACTER)


def test_characters_without_any_font_get_one_warning_with_the_remedy(monkeypatch):
    monkeypatch.setattr(fonts, "_list_installed_fonts", list)
    with pytest.warns(UserWarning, match="install one") as record:
        plot_author("สมชาย")
    assert len(record) == 1
