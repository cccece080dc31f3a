"""The one report template: sections of text, tables, figures and pictures, in a self-contained page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from placesbuild import __version__
from placesbuild.files import replacing, write_text
from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.refs import ImageRef
from placesbuild.imaging.resize import encode_jpeg, shrink

if TYPE_CHECKING:
    import matplotlib.figure

REPORT = "report.html"
_THUMBNAIL_SIDE = 160


@dataclass(frozen=True)
class Text:
    text: str
    prominent: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    """Whole numbers get thousands separators; anything else is shown as `str` gives it."""
    caption: str = ""


@dataclass(frozen=True)
class Figure:
    png: bytes
    width: int
    """On the page, in CSS pixels."""
    caption: str = ""


@dataclass(frozen=True)
class Thumbnail:
    ref: ImageRef
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """Labelled strips of pictures, side by side."""

    strips: Sequence[tuple[str, Sequence[Thumbnail]]]
    caption: str = ""


Block = Text | Table | Figure | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def save_figure(figure: "matplotlib.figure.Figure", stem: Path, caption: str = "") -> Figure:
    """Write `stem.png` and `stem.pdf`, and return the figure for a page."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=144)
    with replacing(stem.with_name(f"{stem.name}.png")) as draft:
        draft.write_bytes(stream.getvalue())
    with replacing(stem.with_name(f"{stem.name}.pdf")) as draft:
        figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
    return Figure(stream.getvalue(), round(96 * figure.get_figwidth()), caption)


def render_sections(sections: Sequence[Section]) -> str:
    """Sections as HTML that `write_rendered` can put on a page later, with their pictures inside."""
    return _templates().get_template("sections.html").render(sections=sections)


def write_rendered(out: Path, title: str, rendered: Sequence[str]) -> Path:
    page = _templates().get_template("page.html").render(title=title, rendered=rendered, version=__version__)
    write_text(out / REPORT, page.encode(errors="replace").decode())
    return out / REPORT


def write_page(out: Path, title: str, sections: Sequence[Section]) -> Path:
    """Write `report.html` in the folder `out`."""
    return write_rendered(out, title, [render_sections(sections)])


def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    templates.filters.update(kind=lambda block: type(block).__name__, png_url=_png_url, thumbnail_url=_thumbnail_url)
    return templates


def _png_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _thumbnail_url(ref: ImageRef) -> str:
    try:
        jpeg = encode_jpeg(shrink(ref.read(), _THUMBNAIL_SIDE), quality=75)
    except (OSError, UnreadableImage):
        return "data:,"  # The page shows the caption in the picture's place.
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
