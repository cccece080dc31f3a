"""The dataset card: a README whose front matter tells Hugging Face's loader where each split is."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple

from placesbuild import __version__
from placesbuild.release.description import Description

CARD = "README.md"
DATA_FILES = {"imagefolder": "{}/**", "parquet": "data/{}-*.parquet", "webdataset": "{}-*.tar"}
_LOADING = {
    "imagefolder": 'torchvision.datasets.ImageFolder("train")  # or datasets.load_dataset(".")',
    "places": 'samples = [line.split() for line in open("train.txt")]  # path, class number in categories.txt',
    "parquet": 'datasets.load_dataset(".")',
    "webdataset": 'webdataset.WebDataset(sorted(glob.glob("train-*.tar")), shardshuffle=100).decode("pil")',
    "hdf5": 'h5py.File("train.h5")  # images, labels, classes',
    "urls": "placesbuild crawl pool --urls urls.csv\nplacesbuild split pool images --like urls.csv",
}
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$!]|(?<!\w)_|_(?!\w)")


def card(release: Description) -> str:
    splits = list(release.verified)
    unlicensed = release.licenses.get("", 0)
    parts = [
        _front_matter(release),
        f"# {_text(release.name)}",
        f"{release.summary} The images are {release.images}.",
        "## Loading",
        f"From this folder:\n\n```\n{_LOADING[release.format]}\n```",
        "`index.csv` has a row for each image, and `croissant.json` describes the files to other tools.",
        "## Splits",
        _table(
            ["split", "images", "verified by people", "verified by a model", "not verified"],
            ([split, sum(judges.values()), *judges.values()] for split, judges in release.verified.items()),
        ),
        "A label that is not verified is the category for which the image was found or added; raw search results "
        "are often off-topic. Validation and test take verified images first.",
        f"{release.rule} Copies of one photograph, found by {release.copies_found_by}, are never in two splits.",
        "## Collection",
        _table(["found", "fetched", "too small", "rejected", "copies", "kept"], [astuple(release.funnel)]),
        f"Of the kept images, {release.total:,} are in this release.{_precision(release)}",
        "## Licences",
        "Each image remains its author's. `attribution.csv` has its title, author, licence and page as the source "
        "gave them, and says how it was changed."
        + (f" No licence is known for {unlicensed:,}, so assume that all rights are reserved." if unlicensed else ""),
        _table(["licence", "images"], ([name or "unknown", count] for name, count in release.licenses.items())),
        "## Categories",
        _table(
            ["category", "label", *splits],
            ([name, label, *counts.values()] for label, (name, counts) in enumerate(release.categories.items())),
        ),
        f"Digest of the images, labels and splits: `{release.digest}` (placesbuild {__version__}).",
    ]
    return "\n\n".join(parts) + "\n"


def _precision(release: Description) -> str:
    if not release.precision:
        return ""
    return (
        f" People checked a random sample of {release.precision.sampled:,}, by which "
        f"{release.precision.estimate.percent()} of the kept labels are right (95% interval)."
    )


def _front_matter(release: Description) -> str:
    """Naming the files keeps the loader from taking a class such as `train_interior` for a split."""
    lines = [
        f"pretty_name: {json.dumps(release.name, ensure_ascii=False)}",
        "task_categories:\n- image-classification",
        f"license: {'other' if any(release.licenses) else 'unknown'}",
    ]
    if pattern := DATA_FILES.get(release.format):
        lines.append("configs:\n- config_name: default\n  data_files:")
        lines += (f'  - split: {split}\n    path: "{pattern.format(split)}"' for split in release.verified)
    return "\n".join(["---", *lines, "---"])


def _text(value: object) -> str:
    """Character references keep text from the web from being read as Markdown or HTML."""
    if isinstance(value, int):
        return f"{value:,}"
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", " ".join(str(value).split()))


def _table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *(list(map(_text, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
