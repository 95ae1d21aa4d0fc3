"""Render a report as one self-contained HTML page."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps
from matplotlib.axes import Axes

from relayloop.cli.figures.canvas import draw_offscreen, get_figure, save
from relayloop.common.atomic_write import write_text
from relayloop.common.study_directory import get_write_lock

if TYPE_CHECKING:  # importing it takes seconds, and only a simulation's page needs it
    from relayloop.cli.reports.run_explorer import SampledRun

_RECORDS_PER_PAGE = 250
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class FigureSpec(NamedTuple):
    """A figure that is drawn when the page is written."""

    name: str
    """The stem of its files in `figures/`."""
    draw: Callable[[], Axes | Sequence[Axes]]


@dataclass(frozen=True)
class Lead:
    """The first screen of a page, for a reader who has never seen the project."""

    question: str
    method: str
    """What was done to answer the question."""
    findings: Sequence[str]
    terms: Mapping[str, str]
    """The definition of each technical word in the other fields."""
    table: pd.DataFrame | None = None


@dataclass(frozen=True)
class Section:
    """A heading and its content, which the page shows in the order of these fields."""

    title: str
    paragraphs: Sequence[str] = ()
    figure: FigureSpec | None = None
    table: pd.DataFrame | None = None
    records: pd.DataFrame | None = None
    """A table of any length, which is searchable and shown in pages. Its text wraps."""
    terms: Mapping[str, str] = field(default_factory=dict)
    runs: Sequence["SampledRun"] = ()
    """The runs of the run explorer."""
    listing: str | None = None
    """Preformatted text, which is collapsed at first."""


class _EmbeddedImage(NamedTuple):
    base64_png: str
    width_inches: float


@draw_offscreen()
def write_page(directory: Path, title: str, lead: Lead, sections: Sequence[Section]) -> Path:
    """Write `report.html`, and each of its figures as PDF and PNG in `figures/`.

    Parameters
    ----------
    directory
        The study's directory.
    title
        The page's heading.
    lead
        The first screen.
    sections
        The rest of the page.

    Returns
    -------
    Path
        The page.
    """
    path = directory / "report.html"
    with get_write_lock(directory):
        images = {
            section.figure.name: _render_figure(section.figure, directory / "figures")
            for section in sections
            if section.figure
        }
        html = _TEMPLATES.get_template("page.html").render(
            title=title,
            lead=lead,
            sections=sections,
            images=images,
            page_size=_RECORDS_PER_PAGE,
            has_records=any(section.records is not None for section in sections),
            encode_columns=_encode_columns,
        )
        write_text(path, html)
    return path


def _encode_columns(records: pd.DataFrame) -> str:
    """Return `records` as JSON for a script element, with each distinct value stored once."""
    columns = []
    for name, column in records.items():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        columns.append({"name": name, "values": values.tolist(), "codes": codes.tolist()})
    return htmlsafe_json_dumps(columns, ensure_ascii=False, separators=(",", ":"))


def _render_figure(figure: FigureSpec, directory: Path) -> _EmbeddedImage:
    """Draw `figure`, save it in `directory`, and return its PNG for embedding."""
    axes = figure.draw()
    png = save(axes, directory / figure.name).read_bytes()
    return _EmbeddedImage(base64.b64encode(png).decode(), get_figure(axes).get_figwidth())
