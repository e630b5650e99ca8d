-- Whose a row is: the text {"user_id": ...}. A belief's follows from its metadata, and is filled in for older rows.
-- It is empty, and not NULL, for a shared belief, so that the unique indexes cover those too.
ALTER TABLE beliefs ADD COLUMN $if_not_exists user_text_id TEXT NOT NULL DEFAULT '';
ALTER TABLE decisions ADD COLUMN $if_not_exists user_text_id TEXT;

-- Each user's key has its own head and its own chain.
CREATE UNIQUE INDEX IF NOT EXISTS beliefs_users_head ON beliefs (key_text_id, user_text_id, slot)
    WHERE status = 'active';
CREATE UNIQUE INDEX IF NOT EXISTS beliefs_users_chain ON beliefs (key_text_id, user_text_id, generation);
CREATE INDEX IF NOT EXISTS beliefs_users_reach ON beliefs (key_text_id, user_text_id, slot, answers_until);
DROP INDEX IF EXISTS beliefs_one_head $cascade;
DROP INDEX IF EXISTS beliefs_one_chain $cascade;
DROP INDEX IF EXISTS beliefs_by_reach;

-- One user's reads pass over no other's rows.
CREATE INDEX IF NOT EXISTS beliefs_by_user ON beliefs (user_text_id, kind, status, namespace_id) WHERE user_text_id <> '';
CREATE INDEX IF NOT EXISTS beliefs_shared ON beliefs (namespace_id, kind)
    WHERE user_text_id = '' AND status IN ('active', 'disputed');
CREATE INDEX IF NOT EXISTS decisions_by_user ON decisions (user_text_id, namespace_id) WHERE user_text_id IS NOT NULL;

-- The language whose stems the keyword index holds. With no row it holds whole words.
CREATE TABLE IF NOT EXISTS rankings (
    namespace_id TEXT PRIMARY KEY REFERENCES namespaces (id),
    language TEXT NOT NULL
);
