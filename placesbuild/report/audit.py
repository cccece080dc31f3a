"""The audit's page and tables."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from pathlib import Path

from placesbuild.files import write_csv
from placesbuild.report.page import Block, Gallery, Section, Table, Text, Thumbnail
from placesbuild.study.audit import Audit, AuditedFile, CopyGroup

SUMMARY_HEADER = ("dataset", "files", "unreadable", "small", "blank", "copies", "label conflicts", "split leaks")

# The page holds its pictures, so it shows this many of each kind; the CSV files list everything.
_GROUPS_SHOWN = 250
_FILES_SHOWN = 8
_PROBLEMS_SHOWN = 200
_KINDS: dict[str, Callable[[CopyGroup], bool]] = {
    "Leaks between splits": lambda group: group.across_splits,
    "Leaks between datasets": lambda group: group.across_datasets,
    "Copies with conflicting labels": lambda group: group.conflicting_labels,
    "Other copies": lambda group: not (group.across_splits or group.across_datasets or group.conflicting_labels),
}


def summary_rows(result: Audit) -> list[tuple[object, ...]]:
    return [(name, *astuple(counts)) for name, counts in result.datasets.items()]


def shared_rows(result: Audit) -> list[list[object]]:
    return [[name, *(row.get(other, "") for other in result.shared)] for name, row in result.shared.items()]


def sections(result: Audit, out: Path) -> list[Section]:
    problems = [(*_cells(problem.file), problem.reason) for problem in result.problems]
    problem_header = ["dataset", "origin", "category", "split", "reason"]
    write_csv(out / "audit.csv", SUMMARY_HEADER, summary_rows(result))
    write_csv(out / "problems.csv", problem_header, problems)
    write_csv(
        out / "copies.csv",
        ["group", "dataset", "origin", "category", "split", "conflicting_labels", "across_splits", "across_datasets"],
        (
            (number, *_cells(file), group.conflicting_labels, group.across_splits, group.across_datasets)
            for number, group in enumerate(result.groups, 1)
            for file in group.files
        ),
    )
    summary: list[Block] = [
        Text(f"Photographs in more than one split or dataset: {result.leaks:,}.", prominent=True),
        Table(SUMMARY_HEADER, summary_rows(result)),
    ]
    if len(result.datasets) > 1:
        summary.append(Table(["dataset", *result.shared], shared_rows(result), "Photographs that two datasets share."))
    page = [Section("Audit", summary)]
    for title, belongs in _KINDS.items():
        if numbered := [(number, group) for number, group in enumerate(result.groups, 1) if belongs(group)]:
            strips = [_strip(number, group.files) for number, group in numbered[:_GROUPS_SHOWN]]
            caption = f"{len(strips):,} of {len(numbered):,} groups, best copy first; copies.csv lists all."
            page.append(Section(title, [Gallery(strips, caption)]))
    if problems:
        shown = problems[:_PROBLEMS_SHOWN]
        caption = f"{len(shown):,} of {len(problems):,}; problems.csv lists all."
        page.append(Section("Unreadable, blank and small files", [Table(problem_header, shown, caption)]))
    return page


def _cells(file: AuditedFile) -> tuple[str, str, str, str]:
    return file.dataset, file.origin, file.category, file.split or ""


def _strip(number: int, files: Sequence[AuditedFile]) -> tuple[str, list[Thumbnail]]:
    thumbnails = [
        Thumbnail(
            file.photo.ref,
            f"{' / '.join(filter(None, (file.dataset, file.split, file.category)))} · {Path(file.origin).name[-40:]}"
            f" · {file.photo.measurement.width}×{file.photo.measurement.height}",
        )
        for file in files[:_FILES_SHOWN]
    ]
    return f"Group {number}" + (f" ({len(files):,} files)" if len(files) > _FILES_SHOWN else ""), thumbnails
