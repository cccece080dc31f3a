CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE categories (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    phrase TEXT NOT NULL,
    definition TEXT NOT NULL,
    indoor INTEGER
);

-- One row for each stored file. Rows are never deleted, so ids rise with arrival.
CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    format TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    phash INTEGER NOT NULL,
    contrast INTEGER NOT NULL,
    flatness REAL NOT NULL,
    received_pixels INTEGER NOT NULL,  -- more than width × height if a crawl capped the stored size
    group_id INTEGER,                  -- the member with the lowest digest; NULL for an image with no copy
    found_in TEXT                      -- the dataset that `dedupe --against` found it in
);
CREATE INDEX images_by_group ON images (group_id) WHERE group_id IS NOT NULL;

-- One row for each URL or added file.
CREATE TABLE origins (
    id INTEGER PRIMARY KEY,
    location TEXT NOT NULL UNIQUE,
    host TEXT,                         -- NULL for an added file
    state TEXT NOT NULL DEFAULT 'pending',  -- pending, stored, failed or rejected
    reason TEXT NOT NULL DEFAULT '',
    due INTEGER,                       -- the number of the first crawl that may fetch it; NULL if none should
    image_id INTEGER REFERENCES images,
    received_digest BLOB,              -- where the stored file is not the bytes that came
    expected_digest BLOB,
    stamp TEXT,                        -- of an added file, to notice that it has changed
    fetched_at INTEGER,                -- Unix seconds
    page TEXT NOT NULL DEFAULT '',
    title TEXT NOT NULL DEFAULT '',
    author TEXT NOT NULL DEFAULT '',
    license TEXT NOT NULL DEFAULT '',
    license_url TEXT NOT NULL DEFAULT ''
);
CREATE INDEX origins_due ON origins (host, due) WHERE due IS NOT NULL;

-- Hosts that asked us to stay away, and sources whose quota is spent.
CREATE TABLE pauses (name TEXT PRIMARY KEY, until REAL NOT NULL) WITHOUT ROWID;

-- One row for each run of `add`.
CREATE TABLE additions (id INTEGER PRIMARY KEY, dataset TEXT NOT NULL);

CREATE TABLE queries (
    id INTEGER PRIMARY KEY,
    category_id INTEGER NOT NULL REFERENCES categories,
    source TEXT NOT NULL,
    adjective TEXT NOT NULL,           -- empty for the bare phrase
    text TEXT NOT NULL,
    filters TEXT NOT NULL,             -- with other licences or at another address, a text has other results
    cursor TEXT,                       -- the source's own note of where the next page starts
    planned INTEGER NOT NULL DEFAULT 0,
    exhausted INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0,
    results INTEGER NOT NULL DEFAULT 0,
    first_new INTEGER NOT NULL DEFAULT 0,  -- candidates that its first page was the first to bring
    last_new INTEGER NOT NULL DEFAULT 0,   -- the same for its latest page
    barren INTEGER NOT NULL DEFAULT 0,     -- pages in a row that brought none
    found INTEGER NOT NULL DEFAULT 0,      -- this and the next two count its candidates, by trigger
    pending INTEGER NOT NULL DEFAULT 0,
    kept INTEGER NOT NULL DEFAULT 0,
    UNIQUE (category_id, source, text, filters)
);

-- Every query that returned a URL.
CREATE TABLE hits (
    origin_id INTEGER NOT NULL REFERENCES origins,
    query_id INTEGER NOT NULL REFERENCES queries,
    rank INTEGER NOT NULL,
    PRIMARY KEY (origin_id, query_id)
) WITHOUT ROWID;

-- An origin in a category. The last four columns are derived by `settle`; at most one candidate of an
-- image is kept.
CREATE TABLE candidates (
    origin_id INTEGER NOT NULL REFERENCES origins,
    category_id INTEGER NOT NULL REFERENCES categories,
    query_id INTEGER REFERENCES queries,  -- the first to return it
    rank INTEGER,
    addition_id INTEGER REFERENCES additions,
    image_id INTEGER REFERENCES images,
    status TEXT NOT NULL DEFAULT 'pending',  -- kept, duplicate, rejected, failed or pending
    reason TEXT NOT NULL DEFAULT '',
    judge TEXT NOT NULL DEFAULT 'rule',      -- rule, model or person
    copy_of INTEGER REFERENCES images,
    PRIMARY KEY (origin_id, category_id)
) WITHOUT ROWID;
CREATE INDEX candidates_by_image ON candidates (image_id) WHERE image_id IS NOT NULL;
CREATE INDEX candidates_kept ON candidates (category_id, image_id, judge) WHERE status = 'kept';
CREATE INDEX candidates_pending ON candidates (category_id, rank, query_id) WHERE status = 'pending';

-- What a model or a person said of an image's label.
CREATE TABLE verdicts (
    image_id INTEGER NOT NULL REFERENCES images,
    category_id INTEGER NOT NULL REFERENCES categories,
    judge TEXT NOT NULL,               -- model or person
    keep INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (image_id, category_id, judge)
) WITHOUT ROWID;

-- Confirmed copies, with first < second. `same` is 0 where a person has said that they differ.
CREATE TABLE copies (
    first INTEGER NOT NULL REFERENCES images,
    second INTEGER NOT NULL REFERENCES images,
    score REAL NOT NULL,
    same INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX copies_by_second ON copies (second);

-- Images whose candidates must be derived again.
CREATE TABLE unsettled (image_id INTEGER PRIMARY KEY);

-- Counts that triggers keep, so that `status` never scans the candidates.
CREATE TABLE tallies (
    category_id INTEGER NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    stored INTEGER NOT NULL,
    candidates INTEGER NOT NULL,
    PRIMARY KEY (category_id, status, reason, stored)
) WITHOUT ROWID;

CREATE TRIGGER candidate_added AFTER INSERT ON candidates BEGIN
    INSERT INTO tallies VALUES (new.category_id, new.status, new.reason, new.image_id IS NOT NULL, 1)
        ON CONFLICT DO UPDATE SET candidates = candidates + 1;
    UPDATE queries
        SET found = found + 1, pending = pending + (new.status = 'pending'), kept = kept + (new.status = 'kept')
        WHERE id = new.query_id;
END;

CREATE TRIGGER candidate_changed AFTER UPDATE OF status, reason, image_id ON candidates BEGIN
    UPDATE tallies SET candidates = candidates - 1
        WHERE (category_id, status, reason, stored)
            = (old.category_id, old.status, old.reason, old.image_id IS NOT NULL);
    INSERT INTO tallies VALUES (new.category_id, new.status, new.reason, new.image_id IS NOT NULL, 1)
        ON CONFLICT DO UPDATE SET candidates = candidates + 1;
    UPDATE queries
        SET pending = pending + (new.status = 'pending') - (old.status = 'pending'),
            kept = kept + (new.status = 'kept') - (old.status = 'kept')
        WHERE id = new.query_id AND new.status != old.status;
END;

-- Only added files lose a candidate, when their dataset relabels them; they have no query.
CREATE TRIGGER candidate_removed AFTER DELETE ON candidates BEGIN
    UPDATE tallies SET candidates = candidates - 1
        WHERE (category_id, status, reason, stored)
            = (old.category_id, old.status, old.reason, old.image_id IS NOT NULL);
    INSERT OR IGNORE INTO unsettled SELECT old.image_id WHERE old.image_id IS NOT NULL;
END;
