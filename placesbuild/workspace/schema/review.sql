-- What screening thinks of an image's label, leaving aside what people have said of that image.
CREATE TABLE scores (
    image_id INTEGER NOT NULL REFERENCES images,
    category_id INTEGER NOT NULL REFERENCES categories,
    chance REAL NOT NULL,              -- that the label is right
    doubt REAL NOT NULL,               -- the chance that screening's verdict is wrong
    rival_id INTEGER REFERENCES categories,  -- where the likeliest alternative is another category
    PRIMARY KEY (image_id, category_id)
) WITHOUT ROWID;
CREATE INDEX scores_in_doubt ON scores (doubt DESC) WHERE doubt >= 0.03;

CREATE TABLE batches (
    id INTEGER PRIMARY KEY,            -- random, so that a browser's unsent answers fit no other workspace
    reviewer TEXT NOT NULL,
    task TEXT NOT NULL,
    scope TEXT NOT NULL,               -- the ids of the categories that were asked for
    finished INTEGER NOT NULL DEFAULT 0,
    set_aside INTEGER NOT NULL DEFAULT 0,
    touched_at INTEGER NOT NULL        -- Unix seconds
);

CREATE TABLE questions (
    batch_id INTEGER NOT NULL REFERENCES batches,
    position INTEGER NOT NULL,
    image_id INTEGER NOT NULL REFERENCES images,
    category_id INTEGER NOT NULL REFERENCES categories,
    other_id INTEGER REFERENCES categories,  -- the B of "A or B"
    expected TEXT,                     -- the known answer of a control image
    choice TEXT,                       -- yes, no, or other for B
    PRIMARY KEY (batch_id, position)
) WITHOUT ROWID;

-- What people have said of labels. The latest answer that counts is the person's verdict.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    image_id INTEGER NOT NULL REFERENCES images,
    category_id INTEGER NOT NULL REFERENCES categories,
    yes INTEGER NOT NULL,
    reviewer TEXT NOT NULL,
    task TEXT NOT NULL,
    batch_id INTEGER REFERENCES batches,  -- NULL for a decision made while browsing
    position INTEGER,
    answered_at INTEGER NOT NULL
);
CREATE INDEX answers_by_label ON answers (image_id, category_id);
CREATE INDEX answers_by_question ON answers (batch_id, position);
CREATE INDEX answers_in_sample ON answers (category_id, image_id) WHERE task = 'sample';

CREATE VIEW counted_answers AS
    SELECT * FROM answers WHERE NOT EXISTS (SELECT 1 FROM batches WHERE batches.id = batch_id AND set_aside);

-- Candidates that exist only because a person put the image in another category.
CREATE TABLE moves (
    image_id INTEGER NOT NULL REFERENCES images,
    category_id INTEGER NOT NULL REFERENCES categories,
    origin_id INTEGER NOT NULL REFERENCES origins,
    PRIMARY KEY (image_id, category_id)
) WITHOUT ROWID;

-- Who said that two images are not copies.
CREATE TABLE partings (
    first INTEGER NOT NULL REFERENCES images,
    second INTEGER NOT NULL REFERENCES images,
    reviewer TEXT NOT NULL,
    PRIMARY KEY (first, second)
) WITHOUT ROWID;

-- The labels that would be kept if the random sample had never been answered. The sample is drawn from these, and
-- every other task is blind to it too, so that sampled images stay like the ones that they stand for.
CREATE VIEW population AS
    SELECT image_id, category_id, judge FROM (
        SELECT image_id, category_id, judge FROM candidates WHERE status = 'kept'
        UNION ALL
        SELECT DISTINCT image_id, category_id, 'person' FROM counted_answers AS sampled
        WHERE task = 'sample' AND EXISTS (
            SELECT 1 FROM candidates WHERE (image_id, category_id) = (sampled.image_id, sampled.category_id)
                AND status = 'rejected' AND judge = 'person')
    ) AS label
    WHERE judge != 'person' OR coalesce(
        (SELECT yes FROM counted_answers WHERE (image_id, category_id) = (label.image_id, label.category_id)
            AND task != 'sample' ORDER BY id DESC LIMIT 1),
        (SELECT keep FROM verdicts
            WHERE (image_id, category_id, judge) = (label.image_id, label.category_id, 'model')),
        1);
