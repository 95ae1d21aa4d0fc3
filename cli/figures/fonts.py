"""Select fonts for the characters that a figure's own font lacks."""

import warnings
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_CJK_FONT_PATH = str(files("noto_cjk_sans_jp_regular") / "NotoSansCJKjp-Regular.otf")
_REGULAR_STYLES = ("Regular", "Book", "Normal", "Roman", "Medium")
_MAX_LISTED_CHARACTERS = 20

_cff_families: set[str] = set()


def add_fallback_fonts(figure: Figure) -> None:
    """Extend the font families of each text in `figure` until they cover all of its characters.

    Chinese, Japanese and Korean use the packaged Noto font, and other scripts an installed font.
    """
    undrawable: set[str] = set()
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        own_font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        missing = frozenset(
            character
            for character in text.get_text()
            if character.isprintable() and not own_font.get_char_index(ord(character))
        )
        if missing:
            families, uncovered = _find_covering_families(missing)
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
            undrawable |= uncovered
    if undrawable:
        characters = " ".join(sorted(undrawable)[:_MAX_LISTED_CHARACTERS])
        warnings.warn(
            f"no installed font has the characters {characters}, so a figure shows boxes for them; "
            "install one, such as Debian's fonts-noto-core, and write the report again",
            stacklevel=1,
        )


def uses_cff_font(figure: Figure) -> bool:
    """Return whether a text in `figure` has a fallback font with CFF outlines, unlike TrueType."""
    return bool(_cff_families) and any(
        _cff_families.intersection(text.get_fontfamily()) for text in figure.findobj(Text)
    )


@cache
def _find_covering_families(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Return the font families that cover `characters`, and the characters that none covers."""
    families = []
    for path in _iter_font_paths():
        code_points = _read_code_points(path)
        if covered := {character for character in characters if ord(character) in code_points}:
            families.append(_register_font(path))
            characters -= covered
        if not characters:
            break
    return families, characters


def _iter_font_paths() -> Iterator[str]:
    yield _CJK_FONT_PATH
    yield from _list_installed_fonts()


@cache
def _list_installed_fonts() -> list[str]:
    """Return the paths of the system's fonts. Matplotlib's own list omits those installed later."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, path))


@cache
def _read_code_points(path: str) -> frozenset[int]:
    """Return the code points of a regular outline font, and an empty set for any other file."""
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return frozenset()
    is_placeholder = "lastresort" in font.family_name.replace(" ", "").lower()
    if is_placeholder or not font.scalable or font.style_name not in _REGULAR_STYLES:
        return frozenset()
    return frozenset(font.get_charmap())


@cache
def _register_font(path: str) -> str:
    """Add the font file `path` to matplotlib's list, and return its family name."""
    font_manager.fontManager.addfont(path)
    family = FT2Font(path).family_name
    if path.lower().endswith(".otf"):
        _cff_families.add(family)
    return family
