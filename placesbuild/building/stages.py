"""A build's stages: what each depends on, and how it runs. A stage's libraries load only if it runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from placesbuild.building.ledger import dataset_state
from placesbuild.building.manifest import Manifest
from placesbuild.errors import PlacesbuildError, TooFewImages
from placesbuild.formats.release_files import RECORD
from placesbuild.report.page import Section, Text
from placesbuild.workspace.catalogue import is_workspace, open_workspace
from placesbuild.workspace.copies import Pool
from placesbuild.workspace.reading import kept_state


class Done(NamedTuple):
    headline: str
    sections: list[Section]
    finished: bool = True
    """False if another run could do more."""


class Stage(NamedTuple):
    name: str
    inputs: Callable[[], object]
    """Asked before the stage, to see if it is up to date, and after it, since it may change them itself."""
    run: Callable[[], Done]


@dataclass(frozen=True)
class Job:
    manifest: Manifest
    out: Path

    @property
    def workspace(self) -> Path:
        return self.out / "workspace"

    @property
    def release(self) -> Path:
        return self.out / "release"

    @property
    def run(self) -> Path:
        return self.out / "run"

    def stages(self) -> Iterator[Stage]:
        told, state = self.manifest, cache(dataset_state)
        # Opening every dataset now reports a wrong path before a week's crawl, not after it.
        added, against, others, common = (
            list(map(state, paths))
            for paths in (told.add, told.dedupe.against, told.compare_with, told.split.common_with)
        )
        measured = (told.seed, told.map, told.dedupe.hash_only, told.compare_with, others)
        stages = [
            Stage("add", lambda: (told.add, told.min_size, added, is_workspace(self.workspace)), self._add),
            Stage("crawl", lambda: (self._crawl_inputs(), is_workspace(self.workspace)), self._crawl),
            Stage("dedupe", lambda: (told.dedupe, against, self._pool(images_only=True)), self._dedupe),
            Stage("screen", lambda: (told.screen, self._pool()), self._screen),
            Stage("split", lambda: (told.split, common, self._pool(), self.release / RECORD), self._split),
            Stage("diversity", lambda: (told.diversity, measured, self._made("diversity")), self._diversity),
            Stage("cross_eval", lambda: (told.cross_eval, measured, self._made("cross_eval")), self._cross_eval),
            Stage("train", lambda: (told.train, told.seed, self._made("run")), self._train),
        ]
        absent = {"add": not told.add, "crawl": not told.crawl}
        return (stage for stage in stages if not (absent.get(stage.name) or stage.name in told.skip))

    def _crawl_inputs(self) -> object:
        return self.manifest.crawl and replace(self.manifest.crawl, contact=None)

    def _pool(self, *, images_only: bool = False) -> object:
        with open_workspace(self.workspace) as opened:
            return Pool(opened).newest(), opened.min_size, None if images_only else kept_state(opened)

    def _made(self, folder: str) -> object:
        """The release that a result is made from, and whether the result is still there."""
        return self.release / RECORD, (self.out / folder).is_dir()

    def _add(self) -> Done:
        from placesbuild.collect.add import add

        results = [add(self.workspace, dataset, min_size=self.manifest.min_size) for dataset in self.manifest.add]
        return Done(f"{sum(result.files for result in results):,} files", [])

    def _crawl(self) -> Done:
        from placesbuild.collect.crawl import crawl

        assert self.manifest.crawl
        result = crawl(self.workspace, self.manifest.crawl)
        funnel, finished = result.status.funnel, not (result.stopped_sources or result.postponed)
        return Done(f"{funnel.found:,} found, {funnel.fetched:,} fetched", [], finished)

    def _dedupe(self) -> Done:
        from placesbuild.curate.dedupe import dedupe

        told = self.manifest.dedupe
        funnel = dedupe(self.workspace, against=told.against, hash_only=told.hash_only).status.funnel
        return Done(f"{funnel.copies:,} copies", [])

    def _screen(self) -> Done:
        from placesbuild.curate.screen import screen
        from placesbuild.report.screening import sections

        result = screen(self.workspace, self.manifest.screen)
        headline = f"{result.total.rejected:,} of {result.total.judged:,} labels rejected"
        return Done(headline, sections(result, self.out / "screen"))

    def _split(self) -> Done:
        from placesbuild.release.split import split
        from placesbuild.report.release import sections

        result = split(self.workspace, self.release, self.manifest.split)
        return Done(", ".join(f"{count:,} {name}" for name, count in result.counts.items()), sections(result))

    def _diversity(self) -> Done:
        from placesbuild.report import contributions, diversity
        from placesbuild.study.contributions import measure_contributions
        from placesbuild.study.diversity import measure_diversity

        told, out = self.manifest, self.out / "diversity"
        options = {**vars(told.diversity), "seed": told.seed}
        if told.compare_with:
            result = measure_diversity(
                [self._images, *told.compare_with], category_map=told.map, hash_only=told.dedupe.hash_only, **options
            )
            name = next(iter(result.inputs))
            judged = (f"{judge.diversity[name].value:.2f} by {model}" for model, judge in result.judges.items())
            return Done(", ".join(judged), diversity.sections(result, out))
        if not (told.crawl and told.crawl.categories):
            return self._nothing_to_compare("Density and diversity", out)
        try:
            gains = measure_contributions(self.workspace, by="adjective", **options)
        except TooFewImages as reason:
            return self._nothing_to_compare("Density and diversity", out, f"{reason} ")
        return Done("measured by adjective", contributions.sections(gains, out))

    def _cross_eval(self) -> Done:
        from placesbuild.report.cross_eval import sections
        from placesbuild.study.cross_eval import cross_eval

        told, out = self.manifest, self.out / "cross_eval"
        if not told.compare_with:
            return self._nothing_to_compare("Cross-dataset generalisation", out)
        result = cross_eval(
            [self._images, *told.compare_with],
            category_map=told.map,
            hash_only=told.dedupe.hash_only,
            seed=told.seed,
            **vars(told.cross_eval),
        )
        cells = [cell.value for row in result.accuracy.values() for cell in row.values()]
        return Done(f"mean accuracy {sum(cells) / len(cells):.1%}", sections(result, out))

    def _train(self) -> Done:
        from placesbuild.report import evaluation, training
        from placesbuild.study.evaluate import evaluate
        from placesbuild.study.train import train

        told = self.manifest.train
        trained = train(
            self._images,
            self.run,
            recipe=told.recipe,
            model=told.model,
            epochs=told.epochs,
            seed=self.manifest.seed,
            hash_only=self.manifest.dedupe.hash_only,
            overwrite=True,
        )
        scored = evaluate(self.run, self._images, crops=told.crops)
        sections = training.sections(trained, self.run) + evaluation.sections(scored, self.out / "evaluation")
        return Done(f"top-1 {scored.top1.percent()}", sections)

    @property
    def _images(self) -> Path:
        if self.manifest.split.format == "urls":
            raise PlacesbuildError("A URL list holds no images: choose another format, or skip the later stages.")
        return self.release

    @staticmethod
    def _nothing_to_compare(title: str, out: Path, reason: str = "") -> Done:
        out.mkdir(exist_ok=True)
        text = f"Not measured. {reason}Name other datasets in the manifest's compare_with to measure against them."
        return Done("not measured: no compare_with", [Section(title, [Text(text)])])
