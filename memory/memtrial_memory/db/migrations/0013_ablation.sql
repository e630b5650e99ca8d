-- The grades of the runs that `memtrial ablate` searches with, so that it can resume. They hold no text.
-- It is a cache: a run whose row is deleted is made again when needed.
CREATE TABLE IF NOT EXISTS ablation_runs (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    version_id TEXT NOT NULL,  -- the whole memory
    graded_at BIGINT NOT NULL,
    run_key TEXT NOT NULL,  -- a hash of the agent, the case, its key, the block and the draw
    wrong_fields BIGINT NOT NULL,
    is_empty BOOLEAN NOT NULL,
    read_memory BOOLEAN,
    PRIMARY KEY (namespace_id, version_id, graded_at, run_key)
);
