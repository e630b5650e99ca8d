-- Trials that share a control and one error budget. Each command adds a row, and none is ever changed.
-- A row holds no text of a memory and no run, so erasure and `prune` leave it, as they leave the rows of its trials.
CREATE TABLE IF NOT EXISTS experiments (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,  -- of its trials' ids
    ran_at BIGINT NOT NULL,
    plan_hash TEXT NOT NULL,  -- of its trials' plans, to find the experiment that a command resumes
    trial_ids TEXT NOT NULL,  -- JSON, in the order of the treatments. A trial can belong to several experiments
    labels TEXT NOT NULL,  -- JSON: the control's, then each treatment's
    command TEXT NOT NULL,
    PRIMARY KEY (namespace_id, id, ran_at)
);
