-- Carrying out actions. Times here are by the database's clock, so that workers on different machines agree.

-- Workers claim through the first and people work through the second. Neither holds a finished action.
CREATE INDEX IF NOT EXISTS actions_outstanding ON actions (namespace_id, name, seq)
    WHERE status IN ('pending', 'in_flight');
CREATE INDEX IF NOT EXISTS actions_waiting ON actions (namespace_id, seq) WHERE status = 'needs_person';

-- A policy is never edited. A new version follows it.
CREATE TABLE IF NOT EXISTS policies (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    name TEXT NOT NULL,  -- of the actions that it governs
    version BIGINT NOT NULL,
    rules TEXT NOT NULL,  -- JSON
    PRIMARY KEY (namespace_id, id),
    UNIQUE (namespace_id, name, version)
);

-- Outside the log, since it is renewed often. A row lasts only while its action is outstanding.
CREATE TABLE IF NOT EXISTS leases (
    namespace_id TEXT NOT NULL,
    action_id TEXT NOT NULL,
    fence BIGINT,  -- the number of the change that claimed it, which only rises. NULL in the pause before a retry
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, action_id),
    FOREIGN KEY (namespace_id, action_id) REFERENCES actions (namespace_id, id)
);

-- Committed before anything is sent.
CREATE TABLE IF NOT EXISTS receipts (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    action_id TEXT NOT NULL,
    idempotency_key TEXT NOT NULL GENERATED ALWAYS AS (namespace_id || action_id) STORED,
    policy_id TEXT NOT NULL,
    request_text_id TEXT NOT NULL,
    request_hash TEXT NOT NULL,  -- salted like the log's, so that it tells nothing once the request is erased
    amounts TEXT NOT NULL,  -- JSON: a whole number for each unit
    subject_text_id TEXT,  -- the values of the policy's once_per
    recorded_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id),
    UNIQUE (namespace_id, action_id),
    FOREIGN KEY (namespace_id, action_id) REFERENCES actions (namespace_id, id),
    FOREIGN KEY (namespace_id, policy_id) REFERENCES policies (namespace_id, id)
);
-- Has this been done before, by another action?
CREATE INDEX IF NOT EXISTS receipts_by_subject ON receipts (subject_text_id) WHERE subject_text_id IS NOT NULL;

-- All that workers and people have done with an action, in order.
CREATE TABLE IF NOT EXISTS action_steps (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    action_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    kind TEXT NOT NULL,
    reason TEXT,
    crash_window TEXT,
    fence BIGINT,  -- NULL for a person's step
    policy_id TEXT,  -- set on the step that pins it, and on all that follow
    note_text_id TEXT,
    data_text_id TEXT,  -- JSON: the provider's result, or the request that waits for approval
    evidence TEXT,  -- JSON: the id and score of each memory that recovery counted, and none of its words
    recorded_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id),
    UNIQUE (namespace_id, action_id, number),
    FOREIGN KEY (namespace_id, action_id) REFERENCES actions (namespace_id, id),
    FOREIGN KEY (namespace_id, policy_id) REFERENCES policies (namespace_id, id)
);
