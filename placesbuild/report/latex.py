"""Tables for a paper: a `tabular` in booktabs style, to `\\input` inside a table environment."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from placesbuild.estimates import Estimate
from placesbuild.files import write_text

_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    # After a row's end, these two would be read as its options.
    | {mark: f"{{{mark}}}" for mark in "[*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def bracketed(estimate: Estimate, percent: bool = False) -> str:
    scale, digits = (100, 1) if percent else (1, 3)
    value, low, high = (f"{scale * part:.{digits}f}" for part in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low}, {high})"


def write_latex(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], note: str, left: int = 1) -> None:
    """The first `left` columns are set to the left. `note` becomes a comment, for the caption."""
    lines = [
        f"% {_one_line(note)}",
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{'l' * left}{'r' * (len(header) - left)}}}",
        r"\toprule",
        _row(header),
        r"\midrule",
        *map(_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    write_text(path, "\n".join(lines) + "\n")


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _row(cells: Sequence[object]) -> str:
    return " & ".join(_one_line(str(cell)).translate(_ESCAPES) for cell in cells) + r" \\"
