"""`split`: a workspace's kept images as a release."""

from dataclasses import dataclass, replace
from pathlib import Path

from placesbuild import __version__
from placesbuild.curate.dedupe import find_new_copies
from placesbuild.files import plain, to_json, write_text
from placesbuild.formats.dataset import SPLITS
from placesbuild.formats.matching import Matching
from placesbuild.formats.release_files import FORMAT_VERSION, IMAGE_NAME, RECORD, VERSION_KEY
from placesbuild.release.card import CARD, card
from placesbuild.release.croissant import CROISSANT, croissant
from placesbuild.release.description import Description
from placesbuild.release.destination import check_destination, drafting, files_under
from placesbuild.release.export import export
from placesbuild.release.plan import Plan, Request, make_plan, open_request, record_plan
from placesbuild.release.settings import SplitSettings
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.precision import LabelPrecision, label_precision
from placesbuild.workspace.summary import Funnel, summarise


@dataclass(frozen=True)
class SplitResult:
    out: Path
    format: str
    digest: str
    """Of the images, labels and splits; the same in every format."""
    counts: dict[str, int]
    """Images by split."""
    categories: dict[str, dict[str, int]]
    """Images by category, in the order of their labels, then by split."""
    verified: dict[str, dict[str, int]]
    """Images by split, then by who verified the label: `person`, `model` or `nobody`."""
    lacking: dict[str, int]
    """The categories that fell short, with the number of images that each lacks."""
    left_out: dict[str, int]
    """Other kept images that are not in the release, by reason."""
    matching: Matching | None
    """With `common_with`."""
    funnel: Funnel
    licenses: dict[str, int]
    """Images by licence, which is empty where none is known. A dry run counts none."""


def split(
    workspace: Path | str, out: Path | str, settings: SplitSettings | None = None, *, dry_run: bool = False
) -> SplitResult:
    """Write a release in the folder `out`, which must be new, empty or an earlier release.

    The workspace remembers each image's split, and later releases keep to it. A dry run finds copies and counts
    what would be released, but writes no release and remembers no split.
    """
    settings, workspace, out = settings or SplitSettings(), Path(workspace).resolve(), Path(out).resolve()
    request = open_request(settings)
    check_destination(out, workspace)
    with open_workspace(workspace, "write") as opened:
        find_new_copies(opened, hash_only=settings.hash_only)
        plan = make_plan(opened, request)
        result = _result(plan, out, settings, summarise(opened).funnel)
        if dry_run:
            return result
        with drafting(out, workspace) as draft:
            result = replace(result, licenses=export(opened, plan, settings, draft))
            _write_metadata(draft, _description(result, plan, request, label_precision(opened)))
            # Before the release appears, so that none exists whose splits the workspace does not know.
            record_plan(opened, plan, settings)
    return result


def _result(plan: Plan, out: Path, settings: SplitSettings, funnel: Funnel) -> SplitResult:
    assignment = plan.assignment
    categories = {
        listed.name: {
            name: len(ids) for name, ids in zip(SPLITS, assignment.chosen[listed.name], strict=True) if len(ids)
        }
        for listed in plan.classes
    }
    left_out = {
        "its split is full": assignment.surplus,
        "linked to a copy in a later split": assignment.gave_way,
        "no URL": plan.without_url,
    }
    return SplitResult(
        out=out,
        format=settings.format,
        digest=plan.digest(),
        counts={name: sum(judges.values()) for name, judges in plan.verified.items()},
        categories=categories,
        verified=plan.verified,
        lacking={name: short.lacking for name, short in assignment.short.items()},
        left_out={reason: count for reason, count in left_out.items() if count},
        matching=plan.matching,
        funnel=funnel,
        licenses={},
    )


def _description(result: SplitResult, plan: Plan, request: Request, sample: LabelPrecision | None) -> Description:
    settings, side = request.settings, request.settings.resize
    sizes = {
        "shorter": f"resized to a shorter side of {side} pixels" if side else "at their stored size",
        "crop": f"cropped to their centre and resized to {side}×{side}",
        "stretch": f"stretched to {side}×{side}",
    }
    images = f"upright, {sizes[settings.fit]}, and without location or other metadata"
    rule = f"The rule for each category is {request.rule}." if request.rule else "The splits repeat another release's."
    return Description(
        name=settings.name or f"release-{result.digest[:8]}",
        digest=result.digest,
        format=settings.format,
        images="given by URL, with the SHA-256 of each download" if settings.format == "urls" else images,
        rule=rule,
        seed=settings.seed,
        copies_found_by="perceptual hash" if settings.hash_only else "perceptual hash and image features",
        classes=plan.classes,
        categories=result.categories,
        verified=result.verified,
        licenses=result.licenses,
        funnel=result.funnel,
        precision=sample.overall if sample else None,
    )


def _write_metadata(root: Path, release: Description) -> None:
    write_text(root / CARD, card(release))
    write_text(root / CROISSANT, to_json(croissant(release, root)) + "\n")
    files = sorted(file for file in files_under(root) if not IMAGE_NAME.fullmatch(file.rpartition("/")[2]))
    record = {VERSION_KEY: FORMAT_VERSION, "placesbuild": __version__, **plain(release), "files": files}
    write_text(root / RECORD, to_json(record) + "\n")
