-- A version can take its unchanged entries from a base, and then has rows in version_entries only for the others.
-- A base has a row for every entry, so a read never follows a chain. Both are NULL for such a whole version.
ALTER TABLE versions ADD COLUMN $if_not_exists base_id TEXT;
ALTER TABLE versions ADD COLUMN $if_not_exists shared TEXT;  -- JSON: [ordinal, ordinal in the base, length] stretches

-- Set before the first of its runs is deleted, so that a trial never seems whole without them.
ALTER TABLE trials ADD COLUMN $if_not_exists pruned_at BIGINT;

-- A row for each process that is working on a trial. No process writes another's row, so none waits on a frozen one.
CREATE TABLE IF NOT EXISTS trial_leases (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    calls_hash TEXT NOT NULL,  -- not the trial's id, which is chosen only once the lease is held
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL,  -- by the database's clock
    PRIMARY KEY (namespace_id, calls_hash, holder)
);
