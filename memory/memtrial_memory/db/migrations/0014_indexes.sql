-- An index that starts with the time sends every namespace's writes to one range of a cluster.
-- It is partial so that SQLite, which has no statistics, never takes it in place of the primary key.
CREATE INDEX IF NOT EXISTS decisions_in_order ON decisions (namespace_id, recorded_at) WHERE recorded_at > 0;
DROP INDEX IF EXISTS decisions_by_time;

-- Clearing one namespace's keyword index reads no other's.
CREATE INDEX IF NOT EXISTS terms_by_namespace ON terms (namespace_id, term);
