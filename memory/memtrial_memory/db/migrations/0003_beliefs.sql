-- Two conventions let `verify`, `erase` and `export` cover any table without a list to keep up:
--   * A table with `changed_seq` is logged. It has the key (namespace_id, id) and is written only through a Change.
--   * A user's words are kept in `texts`, and named by a column that ends in `text_id`.

-- Writers lock this row, which puts a namespace's changes in one order.
CREATE TABLE IF NOT EXISTS heads (
    namespace_id TEXT PRIMARY KEY REFERENCES namespaces (id),
    seq BIGINT NOT NULL,
    stamp BIGINT NOT NULL,
    hash TEXT NOT NULL,
    due_at BIGINT NOT NULL  -- no span opens or closes before this
);

CREATE TABLE IF NOT EXISTS changes (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    seq BIGINT NOT NULL,
    id TEXT NOT NULL,  -- lets a retry recognise its own commit
    stamp BIGINT NOT NULL,
    operation TEXT NOT NULL,
    actor TEXT NOT NULL,
    seals TEXT NOT NULL,  -- JSON: the salted hash of each text that it used
    hash TEXT NOT NULL,  -- of the previous hash, this row and its events
    PRIMARY KEY (namespace_id, seq)
);
-- A time selects one change.
CREATE UNIQUE INDEX IF NOT EXISTS changes_by_stamp ON changes (namespace_id, stamp);
-- Tells a process that what it has cached may have been erased.
CREATE INDEX IF NOT EXISTS changes_that_erase ON changes (namespace_id, seq) WHERE operation = 'erase';

-- What each change did to each logged row. Replaying `fields` in order gives the tables.
CREATE TABLE IF NOT EXISTS events (
    namespace_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    table_name TEXT NOT NULL,
    row_id TEXT NOT NULL,
    event TEXT NOT NULL,
    cause_id TEXT,
    fields TEXT NOT NULL,  -- JSON: the columns that were set
    PRIMARY KEY (namespace_id, seq, ordinal)
);
-- One row's life.
CREATE INDEX IF NOT EXISTS events_by_row ON events (row_id);

-- Episodes and tasks are here too, without a key.
CREATE TABLE IF NOT EXISTS beliefs (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('belief', 'episode', 'task')),
    key_text_id TEXT,
    text_id TEXT NOT NULL,
    source_text_id TEXT,
    metadata_text_id TEXT,
    generation BIGINT NOT NULL,
    previous_id TEXT,
    valid_from BIGINT NOT NULL,
    valid_to BIGINT NOT NULL,  -- the largest integer for an open span
    recorded_at BIGINT NOT NULL,
    -- The rest follows from the log.
    slot TEXT NOT NULL,  -- beliefs compete within a slot: empty, or one for each value of a multi-valued key
    status TEXT NOT NULL,
    confidence DOUBLE PRECISION NOT NULL CHECK (confidence >= 0 AND confidence <= 1),
    answers_until BIGINT NOT NULL,  -- valid_to, or sooner once it is superseded, or never once it is found wrong
    affirmed_at BIGINT NOT NULL,
    due_at BIGINT,  -- when the clock alone will change its status
    quarantined BIGINT NOT NULL,
    awaiting TEXT,  -- of an episode: 'judge' or 'consolidation'
    PRIMARY KEY (namespace_id, id),
    CHECK (valid_from < valid_to),
    CHECK ((kind = 'belief') = (key_text_id IS NOT NULL))
);
-- Text ids are random and belong to one namespace, so these indexes need no namespace.
-- A slot has one head, and a key one chain.
CREATE UNIQUE INDEX IF NOT EXISTS beliefs_one_head ON beliefs (key_text_id, slot) WHERE status = 'active';
CREATE UNIQUE INDEX IF NOT EXISTS beliefs_one_chain ON beliefs (key_text_id, generation);
-- A write reads only the spans that reach its own, however long the history is.
CREATE INDEX IF NOT EXISTS beliefs_by_reach ON beliefs (key_text_id, slot, answers_until);
-- Outstanding work, which stays small.
CREATE INDEX IF NOT EXISTS beliefs_due ON beliefs (namespace_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS beliefs_awaiting ON beliefs (namespace_id, awaiting, valid_from) WHERE awaiting IS NOT NULL;
CREATE INDEX IF NOT EXISTS beliefs_disputed ON beliefs (namespace_id) WHERE status = 'disputed';
CREATE INDEX IF NOT EXISTS beliefs_unkeyed ON beliefs (namespace_id, kind, valid_from) WHERE key_text_id IS NULL;

CREATE TABLE IF NOT EXISTS multi_valued_keys (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,  -- the key's text
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id)
);

CREATE TABLE IF NOT EXISTS evidence (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    belief_id TEXT NOT NULL,
    stance TEXT NOT NULL,
    text_id TEXT,
    source_text_id TEXT,
    episode_id TEXT,  -- the message or document that it came from
    recorded_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id)
);
CREATE INDEX IF NOT EXISTS evidence_by_belief ON evidence (belief_id);

CREATE TABLE IF NOT EXISTS decisions (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    text_id TEXT NOT NULL,
    agent_text_id TEXT,
    inputs_text_id TEXT,
    output_text_id TEXT,
    status TEXT NOT NULL CHECK (status IN ('valid', 'invalid')),
    recorded_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id)
);
CREATE INDEX IF NOT EXISTS decisions_by_time ON decisions (recorded_at, namespace_id);

-- What a belief or decision rests on ('because'), or was only shown ('recalled').
CREATE TABLE IF NOT EXISTS links (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    parent_id TEXT NOT NULL,  -- a belief, or an entry as "version:ordinal"
    child_id TEXT NOT NULL,
    relation TEXT NOT NULL CHECK (relation IN ('because', 'recalled')),
    ordinal BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id)
);
-- The cascade walks down, and `why` walks up.
CREATE INDEX IF NOT EXISTS links_by_parent ON links (parent_id, relation);
CREATE INDEX IF NOT EXISTS links_by_child ON links (child_id);

CREATE TABLE IF NOT EXISTS actions (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    decision_id TEXT NOT NULL,
    name TEXT NOT NULL,  -- names the code that carries it out
    arguments_text_id TEXT NOT NULL,
    status TEXT NOT NULL,
    recorded_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, id),
    FOREIGN KEY (namespace_id, decision_id) REFERENCES decisions (namespace_id, id)
);
CREATE INDEX IF NOT EXISTS actions_by_decision ON actions (decision_id);

-- The rest serves recall. It is outside the log, and all but `uses` can be rebuilt from the beliefs.

CREATE TABLE IF NOT EXISTS spaces (
    namespace_id TEXT PRIMARY KEY REFERENCES namespaces (id),
    embedder TEXT NOT NULL,
    width BIGINT NOT NULL,
    in_database BIGINT NOT NULL,  -- whether the database's own vector index holds this namespace
    last_number BIGINT NOT NULL,
    UNIQUE (namespace_id, embedder)
);

CREATE TABLE IF NOT EXISTS vectors (
    namespace_id TEXT NOT NULL,
    text_id TEXT NOT NULL,
    embedder TEXT NOT NULL,
    components $bytes NOT NULL,  -- one signed byte each
    PRIMARY KEY (namespace_id, text_id),
    FOREIGN KEY (namespace_id, embedder) REFERENCES spaces (namespace_id, embedder)  -- spaces never mix
);

-- Only what can be recalled now, so nothing else takes a result's place. A number is never used twice.
CREATE TABLE IF NOT EXISTS recallable (
    namespace_id TEXT NOT NULL,
    number BIGINT NOT NULL,
    belief_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    text_id TEXT NOT NULL,
    PRIMARY KEY (namespace_id, number)
) $clustered;
CREATE UNIQUE INDEX IF NOT EXISTS recallable_by_belief ON recallable (belief_id);

-- The keyword index. A term is the hash of a word or a piece of metadata, with the namespace and the kind.
CREATE TABLE IF NOT EXISTS postings (
    term BIGINT NOT NULL,
    number BIGINT NOT NULL,
    namespace_id TEXT NOT NULL,
    occurrences BIGINT NOT NULL,
    words BIGINT NOT NULL,
    PRIMARY KEY (term, number, namespace_id, occurrences, words)  -- all of it, so that a search reads only the index
) $clustered;
CREATE INDEX IF NOT EXISTS postings_by_number ON postings (number, namespace_id);

CREATE TABLE IF NOT EXISTS terms (
    term BIGINT NOT NULL,
    namespace_id TEXT NOT NULL,
    total BIGINT NOT NULL,
    PRIMARY KEY (term, namespace_id)
) $clustered;

CREATE TABLE IF NOT EXISTS uses (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    belief_id TEXT NOT NULL,
    times BIGINT NOT NULL,
    last_used_at BIGINT NOT NULL,
    PRIMARY KEY (namespace_id, belief_id)
);
