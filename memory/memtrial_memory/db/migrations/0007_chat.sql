-- Which decisions are a chat's replies, and to which message. Erasing either takes the turn out of its conversation.
CREATE TABLE IF NOT EXISTS turns (
    namespace_id TEXT NOT NULL,
    id TEXT NOT NULL,  -- the decision's
    seq BIGINT NOT NULL,
    changed_seq BIGINT NOT NULL,
    conversation_text_id TEXT NOT NULL,
    episode_id TEXT NOT NULL,
    PRIMARY KEY (namespace_id, id),
    FOREIGN KEY (namespace_id, id) REFERENCES decisions (namespace_id, id)
);
-- The last few turns of a conversation.
CREATE INDEX IF NOT EXISTS turns_by_conversation ON turns (conversation_text_id, seq);
-- What became of a message: its turn, and what it taught.
CREATE INDEX IF NOT EXISTS turns_by_episode ON turns (episode_id);
CREATE INDEX IF NOT EXISTS evidence_by_episode ON evidence (episode_id) WHERE episode_id IS NOT NULL;

-- One row for each paid call under the daily cap. It is written before the call, with the most that the call can cost.
CREATE TABLE IF NOT EXISTS spending (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    id TEXT NOT NULL,
    reserved_at BIGINT NOT NULL,
    dollars DOUBLE PRECISION NOT NULL CHECK (dollars >= 0),
    PRIMARY KEY (namespace_id, id)
);
-- A day's total.
CREATE INDEX IF NOT EXISTS spending_by_time ON spending (namespace_id, reserved_at);
