-- Each look at the held-out cases makes them a little less independent, so every one is counted.
CREATE TABLE IF NOT EXISTS holdout_uses (
    namespace_id TEXT NOT NULL,
    suite TEXT NOT NULL,
    trial_id TEXT NOT NULL,
    PRIMARY KEY (namespace_id, suite, trial_id),
    FOREIGN KEY (namespace_id, trial_id) REFERENCES trials (namespace_id, id)
);

-- Held-out cases that a search has been handed.
CREATE TABLE IF NOT EXISTS holdout_spent (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    suite TEXT NOT NULL,
    case_id TEXT NOT NULL,
    spent_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, suite, case_id)
);

-- What people decided. One that moves `live` is written in the transaction that moves it.
CREATE TABLE IF NOT EXISTS reviews (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,
    trial_id TEXT,
    outcome TEXT NOT NULL CHECK (outcome IN ('approved', 'overridden', 'rejected', 'rolled_back')),
    version_id TEXT NOT NULL,
    actor TEXT NOT NULL,
    reason_text_id TEXT NOT NULL,
    waived TEXT NOT NULL,  -- for an override, the rules that it set aside
    decided_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id),
    FOREIGN KEY (namespace_id, trial_id) REFERENCES trials (namespace_id, id),
    CHECK ((trial_id IS NULL) = (outcome = 'rolled_back'))
);
