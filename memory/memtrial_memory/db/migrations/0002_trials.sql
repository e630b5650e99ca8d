-- Cases are stored by the hash of their content, so that trials of one suite share them.
CREATE TABLE IF NOT EXISTS cases (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON: the columns that agents see
    PRIMARY KEY (namespace_id, id)
);

CREATE TABLE IF NOT EXISTS trials (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    control_id TEXT NOT NULL,
    treatment_id TEXT NOT NULL,
    calls_hash TEXT NOT NULL,  -- of all that decides what agents are asked
    grading_hash TEXT NOT NULL,  -- of all that decides how replies are judged
    frozen TEXT NOT NULL,  -- JSON: the rules and the agents
    invocation TEXT NOT NULL,  -- JSON: the latest command that worked on it
    gate TEXT CHECK (gate IN ('pass', 'fail', 'undecided')),  -- NULL while it runs, or if it was killed
    conclusion TEXT,  -- JSON: alarms, thresholds, and the counts for each agent
    finished BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id),
    FOREIGN KEY (namespace_id, control_id) REFERENCES versions (namespace_id, id),
    FOREIGN KEY (namespace_id, treatment_id) REFERENCES versions (namespace_id, id)
);

-- Finds the trial that a command resumes.
CREATE INDEX IF NOT EXISTS trials_by_calls ON trials (namespace_id, calls_hash);

CREATE TABLE IF NOT EXISTS trial_cases (
    namespace_id TEXT NOT NULL,
    trial_id TEXT NOT NULL,
    ordinal BIGINT NOT NULL,
    agent TEXT NOT NULL,
    case_hash TEXT NOT NULL,
    answer_key TEXT NOT NULL,  -- JSON: the key's row
    copied BOOLEAN NOT NULL,
    control_block TEXT NOT NULL,  -- no foreign key: erasure removes a block and leaves the verdict
    treatment_block TEXT NOT NULL,
    verdict TEXT,
    reason TEXT,
    changed_fields BIGINT,  -- a bit for each of the agent's fields
    evidence DOUBLE PRECISION,
    PRIMARY KEY (namespace_id, trial_id, ordinal),
    FOREIGN KEY (namespace_id, trial_id) REFERENCES trials (namespace_id, id),
    FOREIGN KEY (namespace_id, case_hash) REFERENCES cases (namespace_id, id)
);

-- A run taken from another trial is copied, so each trial is whole by itself.
CREATE TABLE IF NOT EXISTS runs (
    namespace_id TEXT NOT NULL,
    trial_id TEXT NOT NULL,
    version_id TEXT NOT NULL,
    block_id TEXT NOT NULL,
    reuse_key TEXT,  -- of the agent, case and block. NULL if later trials may not take this run
    ordinal BIGINT NOT NULL,
    phase TEXT NOT NULL,
    number BIGINT NOT NULL,
    arm TEXT NOT NULL CHECK (arm IN ('control', 'treatment')),
    status TEXT NOT NULL,
    wrong_fields BIGINT NOT NULL,
    origin TEXT NOT NULL,
    id TEXT NOT NULL,  -- also the id of its trace
    seed BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    attempts BIGINT NOT NULL,
    reply TEXT NOT NULL,  -- or what went wrong
    tool_calls TEXT NOT NULL,
    reasoning TEXT NOT NULL,
    model TEXT,
    cost DOUBLE PRECISION,
    read_memory BOOLEAN,
    input_tokens BIGINT,
    output_tokens BIGINT,
    reasoning_tokens BIGINT,
    cached_tokens BIGINT,
    cache_write_tokens BIGINT,
    PRIMARY KEY (namespace_id, trial_id, ordinal, phase, number, arm),
    FOREIGN KEY (namespace_id, trial_id, ordinal) REFERENCES trial_cases (namespace_id, trial_id, ordinal),
    FOREIGN KEY (namespace_id, version_id, block_id) REFERENCES blocks (namespace_id, version_id, id) ON DELETE CASCADE
);

CREATE INDEX IF NOT EXISTS runs_for_reuse ON runs (namespace_id, reuse_key) WHERE reuse_key IS NOT NULL;

-- Lets erasure reach a block's runs without a scan.
CREATE INDEX IF NOT EXISTS runs_by_block ON runs (namespace_id, version_id, block_id);

-- What was found out about a trial: warnings, causes, its impact. These can quote either version, so they hang from
-- the blocks that cover the two whole, and go when any of their text is erased.
CREATE TABLE IF NOT EXISTS trial_notes (
    namespace_id TEXT NOT NULL,
    trial_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    control_id TEXT NOT NULL,
    treatment_id TEXT NOT NULL,
    block_id TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (namespace_id, trial_id, kind),
    FOREIGN KEY (namespace_id, trial_id) REFERENCES trials (namespace_id, id),
    FOREIGN KEY (namespace_id, control_id, block_id) REFERENCES blocks (namespace_id, version_id, id) ON DELETE CASCADE,
    FOREIGN KEY (namespace_id, treatment_id, block_id) REFERENCES blocks (namespace_id, version_id, id) ON DELETE CASCADE
);
