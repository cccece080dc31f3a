"""Finding what is left to ask."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from placesbuild.workspace.answers import Question
from placesbuild.workspace.catalogue import Workspace, json_list

TICKET = "(image_id * 2654435761 % 4294967296)"
"""An image's place in one fixed shuffle of the pool, by Knuth's multiplicative hash."""

# After this long, the rest of someone's batch may be dealt to others.
_RESERVED_SECONDS = 1800
_SAME_LABEL = "(image_id, category_id) = (label.image_id, label.category_id)"
_ANSWERED = f"EXISTS (SELECT 1 FROM counted_answers WHERE {_SAME_LABEL} AND task != 'sample')"
_OPINION_DECIDES = f"EXISTS (SELECT 1 FROM candidates WHERE {_SAME_LABEL} AND (status = 'kept' OR judge != 'rule'))"
_IN_SCOPE = "(:category IS NULL OR label.category_id = :category)"
_FREE = """label.image_id NOT IN (SELECT image_id FROM batches CROSS JOIN questions ON batch_id = id
           WHERE NOT finished AND touched_at > :since AND choice IS NULL AND expected IS NULL)"""
_DUE = {
    "first": f"(judge != 'person' OR NOT {_ANSWERED})",
    "second": f"""judge = 'person' AND {_ANSWERED}
        AND NOT EXISTS (SELECT 1 FROM counted_answers WHERE {_SAME_LABEL} AND task IN ('second', 'browse'))""",
}


class Doubted(NamedTuple):
    image_id: int
    category_id: int
    group: int
    chance: float
    """Screening's, that the label is right."""
    kept: bool
    yes: int
    """How many answers said so."""
    no: int


def _parameters(category: int | None, limit: int, **more: object) -> dict[str, object]:
    return {"category": category, "limit": limit, "since": time.time() - _RESERVED_SECONDS, **more}


def left_in_round(workspace: Workspace, round: str) -> dict[int, int]:
    """By category, for the round `first` or `second`."""
    statement = f"SELECT category_id, count(*) FROM population AS label WHERE {_DUE[round]} GROUP BY 1"
    return dict(workspace.db.execute(statement))


def round_questions(workspace: Workspace, round: str, category: int, limit: int) -> list[Question]:
    rows = workspace.db.execute(
        f"""SELECT image_id, category_id FROM population AS label
            WHERE category_id = :category AND {_DUE[round]} AND {_FREE} LIMIT :limit""",
        _parameters(category, limit),
    )
    return [Question(*row) for row in rows]


def sample_questions(workspace: Workspace, category: int | None, limit: int) -> list[Question]:
    """The lowest tickets that are not settled. A No is asked again until two answers agree, since slips would
    otherwise outnumber the wrong labels of a clean set."""
    rows = workspace.db.execute(
        f"""SELECT image_id, category_id FROM population AS label
            WHERE {_IN_SCOPE} AND {_FREE} AND (judge != 'person' OR (
                SELECT count(*) = 0 OR (total(yes) < count(*) AND max(total(yes), total(NOT yes)) < 2)
                FROM counted_answers WHERE {_SAME_LABEL} AND task = 'sample'))
            ORDER BY {TICKET} LIMIT :limit""",
        _parameters(category, limit),
    )
    return [Question(*row) for row in rows]


def doubted_labels(workspace: Workspace, category: int | None, limit: int) -> list[Doubted]:
    """The unanswered labels of which screening is least sure, and the answers that go against it."""
    # The doubt of a rejection is its chance, so the two differ where the model keeps the label.
    unanswered = workspace.db.execute(
        f"""SELECT image_id, category_id, coalesce(group_id, id), chance, chance != doubt, 0, 0
            FROM scores AS label CROSS JOIN images ON id = image_id
            WHERE doubt >= 0.03 AND {_IN_SCOPE} AND {_FREE} AND {_OPINION_DECIDES} AND NOT EXISTS (
                SELECT 1 FROM counted_answers WHERE category_id = label.category_id AND task != 'sample'
                    AND image_id IN (SELECT id FROM images AS copy WHERE group_id = images.group_id
                                     UNION SELECT label.image_id))
            ORDER BY doubt DESC LIMIT :limit""",
        _parameters(category, limit),
    ).fetchall()
    disputed = workspace.db.execute(
        f"""SELECT image_id, category_id, image_id, chance, latest, ayes, noes FROM (
                SELECT image_id, category_id, max(id), yes AS latest, sum(yes) AS ayes, sum(NOT yes) AS noes
                FROM counted_answers WHERE task != 'sample' GROUP BY 1, 2 HAVING NOT sum(task = 'browse')
            ) AS label JOIN scores USING (image_id, category_id)
            WHERE (latest != (chance >= 0.5) OR ayes = noes) AND {_IN_SCOPE} AND {_FREE}""",
        _parameters(category, limit),
    ).fetchall()
    return [Doubted._make(row) for row in unanswered + disputed]


def confusable_pairs(workspace: Workspace, limit: int) -> list[tuple[int, int, int]]:
    """Two categories, and how many images screening cannot place between them."""
    return workspace.db.execute(
        f"""SELECT min(category_id, rival_id), max(category_id, rival_id), count(*) FROM scores AS label
            WHERE doubt >= 0.03 AND rival_id AND {_OPINION_DECIDES} AND NOT {_ANSWERED}
            GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT ?""",
        (limit,),
    ).fetchall()


def either_questions(workspace: Workspace, first: int, second: int, limit: int) -> list[Question]:
    """Unanswered images of two categories; first those that screening would put in the other one."""
    rows = workspace.db.execute(
        f"""SELECT image_id, category_id, :both - category_id FROM (
                SELECT DISTINCT image_id, category_id, status FROM candidates WHERE category_id IN (:category, :other)
                    AND (status = 'kept' OR (status = 'rejected' AND judge = 'model'))
            ) AS label LEFT JOIN scores USING (image_id, category_id)
            WHERE (status = 'kept' OR rival_id = :both - category_id) AND NOT {_ANSWERED} AND {_FREE}
            ORDER BY rival_id IS :both - category_id DESC, chance, {TICKET} LIMIT :limit""",
        _parameters(first, limit, other=second, both=first + second),
    )
    return [Question(*row) for row in rows]


class Known(NamedTuple):
    image_id: int
    category_id: int
    yes: bool
    confirmed: bool
    """By a second answer, by a decision made while browsing, or by a model that is sure."""


def known_answers(workspace: Workspace, categories: Sequence[int]) -> list[Known]:
    """Answers that nobody disputes, and that screening has no doubt about. One missed as a control is not known."""
    rows = workspace.db.execute(
        """SELECT image_id, category_id, min(yes),
               count(*) > 1 OR sum(task = 'browse') OR coalesce(abs(min(yes) - chance) <= 0.1, 0) AS confirmed
           FROM counted_answers LEFT JOIN scores USING (image_id, category_id)
           WHERE category_id IN (SELECT value FROM json_each(?))
               AND image_id NOT IN (SELECT image_id FROM questions WHERE choice != expected)
           GROUP BY 1, 2 HAVING min(yes) = max(yes) AND (confirmed OR chance IS NULL)""",
        (json_list(categories),),
    )
    return [Known(image_id, category_id, bool(yes), bool(sure)) for image_id, category_id, yes, sure in rows]
