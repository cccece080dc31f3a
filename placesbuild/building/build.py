"""`build`: every stage from one manifest, skipping what is up to date, ending in one report."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from placesbuild.building import ledger
from placesbuild.building.manifest import Manifest, load_manifest
from placesbuild.building.stages import Job
from placesbuild.learn.recipes import load_recipe
from placesbuild.release.plan import open_request
from placesbuild.report import pool
from placesbuild.report.page import Block, Section, Table, Text, render_sections, write_rendered
from placesbuild.workspace.summary import Status, status

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StageResult:
    ran: bool
    """False if it was up to date."""
    headline: str


@dataclass(frozen=True)
class BuildResult:
    out: Path
    report: Path
    note: str
    stages: dict[str, StageResult]
    status: Status


def build(manifest: Path | str, *, out: Path | str | None = None, contact: str | None = None) -> BuildResult:
    """Run a manifest, given by file or by built-in name. `out` and `contact` replace the manifest's own."""
    told = load_manifest(manifest)
    if contact and told.crawl:
        told = replace(told, crawl=replace(told.crawl, contact=contact))
    job = Job(told, Path(out or told.out).resolve())
    stages = list(job.stages())
    _check_later_settings(told)
    ledger.claim_folder(job.out)
    results, rendered = {}, []
    for stage in stages:
        entry = ledger.read_entry(job.out, stage.name)
        ran = entry is None or entry.inputs != ledger.digest(stage.inputs())
        if ran or entry is None:
            log.info("Stage: %s", stage.name)
            done = stage.run()
            inputs = ledger.digest(stage.inputs()) if done.finished else ""
            entry = ledger.Entry(inputs, render_sections(done.sections), done.headline)
            ledger.write_entry(job.out, stage.name, entry)
        results[stage.name] = StageResult(ran, entry.headline)
        rendered.append(entry.html)
    held = status(job.workspace)
    summary: list[Block] = [Text(told.note, prominent=True)] if told.note else []
    summary.append(Table(["stage", "result"], [(name, result.headline) for name, result in results.items()]))
    opening = render_sections([Section("Summary", summary), *pool.sections(held, job.out / "collection")])
    return BuildResult(job.out, write_rendered(job.out, told.title, [opening, *rendered]), told.note, results, held)


def _check_later_settings(told: Manifest) -> None:
    """A mistyped name should not wait for the crawl to end."""
    open_request(told.split)
    if "train" not in told.skip:
        load_recipe(told.train.recipe, model=told.train.model, epochs=told.train.epochs)
