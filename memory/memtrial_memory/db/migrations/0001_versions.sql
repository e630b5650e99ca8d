-- Times are microseconds since 1970 (UTC). Every key starts with the namespace, so namespaces share no rows.

CREATE TABLE IF NOT EXISTS namespaces (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);

-- Each text is stored once, so that it can be erased once. Erasure keeps the row and clears all but its random id.
CREATE TABLE IF NOT EXISTS texts (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,
    digest TEXT,  -- of the namespace and the body
    salt TEXT,
    body TEXT,
    PRIMARY KEY (namespace_id, id),
    UNIQUE (digest),
    CHECK ((body IS NULL) = (digest IS NULL) AND (body IS NULL) = (salt IS NULL))
);

CREATE TABLE IF NOT EXISTS versions (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,
    origin TEXT NOT NULL,  -- where it first came from, such as a path
    entry_count BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id)
);

CREATE TABLE IF NOT EXISTS version_entries (
    namespace_id TEXT NOT NULL,
    version_id TEXT NOT NULL,
    ordinal BIGINT NOT NULL,
    entry_key TEXT NOT NULL,
    text_id TEXT NOT NULL,
    context_id TEXT NOT NULL,  -- JSON: the source, headings, metadata and the text around the entry
    PRIMARY KEY (namespace_id, version_id, ordinal),
    FOREIGN KEY (namespace_id, version_id) REFERENCES versions (namespace_id, id)
);

-- A ref is its latest move. Two writers who saw the same move cannot both append the next.
CREATE TABLE IF NOT EXISTS ref_moves (
    namespace_id TEXT NOT NULL,
    ref TEXT NOT NULL,
    number BIGINT NOT NULL,
    id TEXT NOT NULL,  -- lets a retry recognise its own move
    version_id TEXT NOT NULL,
    actor TEXT NOT NULL,
    reason TEXT NOT NULL,
    moved_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, ref, number),
    UNIQUE (namespace_id, id),
    FOREIGN KEY (namespace_id, version_id) REFERENCES versions (namespace_id, id)
);

-- The part of a version that an agent was given. Runs hang from it, so deleting a block deletes their replies.
CREATE TABLE IF NOT EXISTS blocks (
    namespace_id TEXT NOT NULL,
    version_id TEXT NOT NULL,
    id TEXT NOT NULL,  -- the hash of what the agent saw, which other versions can share
    spans TEXT NOT NULL,  -- JSON: half-open [start, stop] ranges of ordinals
    PRIMARY KEY (namespace_id, version_id, id),
    FOREIGN KEY (namespace_id, version_id) REFERENCES versions (namespace_id, id)
);
