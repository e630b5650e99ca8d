-- What each `memtrial ablate` found, for the review app. Each command adds a row, and none is ever changed.
-- It quotes the memory, so it hangs from the block that covers the whole, and goes when any of that text is erased.
CREATE TABLE IF NOT EXISTS ablations (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    ran_at BIGINT NOT NULL,
    version_id TEXT NOT NULL,
    block_id TEXT NOT NULL,
    suite TEXT NOT NULL,
    label TEXT NOT NULL,  -- the memory, as it was named
    gate TEXT NOT NULL CHECK (gate IN ('pass', 'fail', 'undecided')),
    headline TEXT NOT NULL,
    trial_id TEXT,  -- of the last smaller memory that was tried
    body TEXT NOT NULL,  -- JSON: each entry's verdict, and the totals
    PRIMARY KEY (namespace_id, id),
    FOREIGN KEY (namespace_id, version_id, block_id) REFERENCES blocks (namespace_id, version_id, id) ON DELETE CASCADE
);
