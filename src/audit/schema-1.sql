CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    -- Milliseconds since the Unix epoch
    time INTEGER NOT NULL,
    sandbox TEXT NOT NULL,
    -- A name can be used again; this cannot
    sandbox_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    event TEXT NOT NULL,
    tool TEXT,
    subject TEXT NOT NULL,
    verdict TEXT NOT NULL,
    rule TEXT,
    source TEXT,
    reason TEXT,
    -- The same for a tool call and its result
    call BLOB,
    would_block INTEGER NOT NULL
) STRICT;

-- Calls that policy asks about, until an answer has been used.
CREATE TABLE questions (
    -- Never used twice, so that a late answer cannot reach another question
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    sandbox TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    subject TEXT NOT NULL,
    reason TEXT NOT NULL,
    can_remember INTEGER NOT NULL,
    standing TEXT NOT NULL,
    UNIQUE (sandbox_id, fingerprint)
) STRICT;
