"""Entering a list of URLs into a workspace's download queue."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path

from placesbuild.categories import describe
from placesbuild.collect.origins import new_origin
from placesbuild.collect.settings import CrawlSettings
from placesbuild.collect.url_lists import read_urls
from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.refs import FileRef
from placesbuild.parallel import batches
from placesbuild.sources.licenses import allows, parse_licenses
from placesbuild.workspace import frontier, pool
from placesbuild.workspace.catalogue import Workspace

_BATCH = 2000


class UrlQueue:
    def __init__(self, settings: CrawlSettings) -> None:
        """Reads the first row, so that a bad list is refused before a workspace is made for it."""
        path = Path(str(settings.urls)).absolute()
        licenses = parse_licenses(settings.license) if settings.license else ()
        rows = (row for row in read_urls(path, settings.category) if allows(licenses, row[0].credit.license))
        first = list(islice(rows, 1))
        if not first:
            raise PlacesbuildError(f"{path} holds no URLs{' with such a licence' if licenses else ''}.")
        self._rows = chain(first, rows)
        # Entering sixty million rows again would slow a resumed crawl for half an hour.
        self._mark = f"list:{FileRef(str(path)).stamp()}:{settings.category!a}:{licenses}"

    def enter(self, workspace: Workspace) -> Iterator[int]:
        """Yield the number of URLs that each batch has queued."""
        if workspace.setting(self._mark):
            return
        category_id = cache(lambda name: pool.enter_category(workspace, describe(name)))
        for batch in batches(self._rows, _BATCH):
            with workspace.transaction():
                ids = pool.enter_origins(workspace, [new_origin(hit) for hit, _ in batch])
                labels = [(id, category_id(name), None) for id, (_, name) in zip(ids, batch, strict=True)]
                pool.enter_candidates(workspace, labels)
                queued = frontier.make_due(workspace, ids)
            yield queued
        workspace.remember(self._mark, True)
