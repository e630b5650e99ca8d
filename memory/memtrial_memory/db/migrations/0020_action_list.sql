-- The newest actions, and the names of all, without reading the table. No column of it is ever updated.
-- It is partial so that SQLite, which has no statistics, takes it only for a query that asks for it.
CREATE INDEX IF NOT EXISTS actions_in_order ON actions (namespace_id, seq DESC, id, name) WHERE seq > 0;
