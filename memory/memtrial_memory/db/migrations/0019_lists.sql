-- A page of beliefs or episodes reads no more rows than it shows or counts.
-- It is partial so that SQLite, which has no statistics, takes it only for a query that asks for it.
CREATE INDEX IF NOT EXISTS beliefs_in_order ON beliefs (namespace_id, kind, status, seq, id) WHERE generation > 0;

-- When beliefs changed, however much else was logged in between. An episode or a task begins as 'recorded'.
CREATE INDEX IF NOT EXISTS events_of_beliefs ON events (namespace_id, seq, ordinal)
    WHERE table_name = 'beliefs' AND event <> 'recorded';
