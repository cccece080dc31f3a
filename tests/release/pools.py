"""Small workspaces whose copies and credits a test decides."""

import csv
import hashlib

from placesbuild.categories import Category
from placesbuild.imaging.measure import measure
from placesbuild.provenance import Credit
from placesbuild.release.settings import SplitSettings
from placesbuild.release.split import split
from placesbuild.workspace import pool
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.rules import Opinion
from placesbuild.workspace.verdicts import record_opinions, settle
from tests.support import encoded, picture

_NO_CREDIT = Credit()


def photo(seed, size=(48, 36)):
    return encoded(picture(seed, size))


def name_of(data):
    return hashlib.sha256(data).hexdigest()[:16]


def enter(workspace, category, files, *, credit=_NO_CREDIT, site="https://photos.example", judge=None, copies_of=()):
    """Enter files as downloads or, with no site, as added. Each is a copy of the files in `copies_of` alone."""
    with open_workspace(workspace, "create") as opened, opened.transaction():
        pool.set_min_size(opened, 0)
        category_id = pool.enter_category(opened, Category(category))
        for data in files:
            image = measure(data)
            opened.store.adopt(opened.store.write_draft(data), image)
            location = f"{site or '/home/private'}/{name_of(data)}.jpg"
            (origin,) = pool.enter_origins(opened, [pool.NewOrigin(location, credit, site and "photos.example")])
            pool.enter_candidates(opened, [(origin, category_id, None)])
            pool.record_outcomes(opened, [pool.Outcome(origin, "stored", image=image)])
            ids = {digest.hex()[:16]: id for digest, id in opened.db.execute("SELECT digest, id FROM images")}
            pairs = [(ids[name_of(other)], ids[name_of(data)]) for other in copies_of]
            opened.db.executemany("INSERT INTO copies (first, second, score) VALUES (?, ?, 1)", pairs)
            if judge:
                record_opinions(opened, [(ids[name_of(data)], category_id, Opinion(judge, True, ""))])
            opened.remember("searched:hashes", len(ids))
        settle(opened)
    return workspace


def release(workspace, out, **settings):
    return split(workspace, out, SplitSettings(hash_only=True, **settings))


def index(out):
    with (out / "index.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def splits(out):
    return {row["id"]: row["split"] for row in index(out)}


def tree(root):
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}
