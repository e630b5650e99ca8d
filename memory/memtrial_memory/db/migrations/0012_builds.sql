-- JSON: what a memory system retrieved for the run. NULL if its memory came from none.
ALTER TABLE runs ADD COLUMN $if_not_exists retrieval TEXT;

-- One user's memory, as one system built it once. It is a cache: a row that is deleted is built again when needed.
CREATE TABLE IF NOT EXISTS builds (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,  -- of the system, the user's history and the repetition
    system_id TEXT NOT NULL,
    scope TEXT NOT NULL,  -- JSON: whose memory it is
    hits TEXT NOT NULL,  -- JSON: what each search found
    stored TEXT NOT NULL,  -- JSON: all that it held, where the system lists that
    usage TEXT NOT NULL,  -- JSON: its calls, time, tokens and cost
    built_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id)
);

-- Lets a dry run price a system by its latest builds.
CREATE INDEX IF NOT EXISTS builds_by_system ON builds (namespace_id, system_id, built_at);
