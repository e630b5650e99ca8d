-- The runs whose traces a collector has accepted. A collector cannot be asked what it holds, as Phoenix can.
-- A run that a later trial reuses keeps its id, so these rows belong to no one trial.
CREATE TABLE IF NOT EXISTS published_traces (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    collector TEXT NOT NULL,  -- a hash of its address, which can hold a secret
    run_id TEXT NOT NULL,
    PRIMARY KEY (namespace_id, collector, run_id)
);
