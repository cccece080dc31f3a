"""Fill a workspace's catalogue with settled, deduplicated rows, to time what reads it. No image file is written.

python benchmarks/synthetic_catalogue.py WORKSPACE --images 2500000 --categories 205
"""

import argparse
import hashlib
from pathlib import Path

from placesbuild.categories import Category
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.pool import enter_category

# In every run of this many images, the last three are a chain of copies: the middle one is dropped, and its two
# ends are kept, in different categories.
_PERIOD = 100
_IMAGES_PER_QUERY = 30

_STATEMENTS = f"""
    CREATE TEMP VIEW numbers AS
        WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted LIMIT {{images}})
        SELECT n, iif(n - (n - 1) % {_PERIOD} + {_PERIOD - 1} <= {{images}}, (n - 1) % {_PERIOD} - {_PERIOD - 2}, -9)
            AS link
        FROM counted;
    INSERT INTO images (id, digest, format, bytes, width, height, phash, contrast, flatness, received_pixels, group_id)
        SELECT n, digest_of(n), 'JPEG', CASE link WHEN 0 THEN 45000 WHEN 1 THEN 80000 ELSE 90000 END,
            640, 480, hash_of(n), 200, 0.02, 307200,
            iif(link >= -1, leader_of(n - link), NULL)
        FROM numbers;
    INSERT INTO origins (id, location, host, state, image_id, fetched_at, license)
        SELECT n, printf('https://images.example/%09d.jpg', n), 'images.example', 'stored', n, 1, 'CC BY 4.0'
        FROM numbers;
    INSERT INTO queries (id, category_id, source, adjective, text, filters, calls, results, exhausted)
        SELECT n, 1 + (n - 1) % {{categories}}, 'commons', 'adjective ' || ((n - 1) / {{categories}}), n, '', 1, 50, 1
        FROM numbers LIMIT {{queries}};
    INSERT INTO candidates (origin_id, category_id, query_id, image_id, status, reason, judge, copy_of)
        SELECT n, 1 + (n - (link = 0)) % {{categories}}, 1 + (n - (link = 0)) % {{queries}}, n,
            iif(link = 0, 'duplicate', 'kept'),
            iif(link = 0, 'copy', ''), iif(n % 53 = 0 AND link < -1, 'person', 'rule'), iif(link = 0, n - 1, NULL)
        FROM numbers;
    INSERT INTO verdicts SELECT image_id, category_id, 'person', 1, '' FROM candidates WHERE judge = 'person';
    INSERT INTO copies (first, second, score) SELECT n - 1, n, 1 FROM numbers WHERE link >= 0
"""


def _digest(number: int) -> bytes:
    return hashlib.sha256(b"%d" % number).digest()


def fill(workspace: Path, images: int, categories: int) -> None:
    """Make a new workspace. One image in a hundred is a copy, and about one in fifty is verified by a person."""
    with open_workspace(workspace, "create") as opened:
        db = opened.db
        db.create_function("digest_of", 1, _digest)
        db.create_function("hash_of", 1, lambda number: int.from_bytes(_digest(number)[-8:], signed=True))
        db.create_function("leader_of", 1, lambda middle: min(range(middle - 1, middle + 2), key=_digest))
        db.execute("PRAGMA cache_size = -1000000")  # KiB: digests enter their index in random order.
        with opened.transaction():
            for number in range(categories):
                enter_category(opened, Category(f"scene_{number:03}"))
            queries = categories * max(1, images // (categories * _IMAGES_PER_QUERY))
            for statement in _STATEMENTS.format(images=images, categories=categories, queries=queries).split(";"):
                db.execute(statement)
            opened.remember("searched:hashes", images)
            opened.remember("searched:features", images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--images", type=int, default=2_500_000)
    parser.add_argument("--categories", type=int, default=205)
    arguments = parser.parse_args()
    fill(arguments.workspace, arguments.images, arguments.categories)
