-- Who may use the review app. Rows are only added, so a role that may not delete can still revoke, and cannot undo it.
-- They belong to this database: no export holds them.
CREATE TABLE IF NOT EXISTS access_events (
    namespace_id TEXT NOT NULL REFERENCES namespaces (id),
    number BIGINT NOT NULL,  -- the last row tells a server whether anything has changed
    id TEXT NOT NULL,
    event TEXT NOT NULL CHECK (event IN ('added', 'revoked', 'signed_in', 'signed_out')),
    recorded_at BIGINT NOT NULL,
    token_hash TEXT NOT NULL,  -- names the reviewer. Empty for a sign-out
    session_hash TEXT NOT NULL,  -- empty unless it is a sign-in or a sign-out
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    actor TEXT NOT NULL,  -- who added or revoked
    PRIMARY KEY (namespace_id, number)
);
