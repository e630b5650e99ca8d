-- Run as memtrial_owner, after `memtrial doctor` has made or upgraded the tables.
GRANT SELECT ON ALL TABLES IN SCHEMA public TO memtrial_reader;
GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO memtrial_writer;
REVOKE INSERT ON memtrial_migrations FROM memtrial_writer;
-- Statuses, which `verify` checks against the log.
GRANT UPDATE ON heads, beliefs, decisions, actions TO memtrial_writer;
-- Work in progress: a resumed trial replaces its failed runs, and a chat settles what a call cost.
GRANT UPDATE ON trials, trial_cases, trial_notes, leases, spending TO memtrial_writer;
GRANT DELETE ON runs, leases TO memtrial_writer;
-- Waiting for a trial that another process runs, and `memtrial prune`.
GRANT UPDATE, DELETE ON trial_leases TO memtrial_writer;
GRANT DELETE ON ablation_runs TO memtrial_writer;
GRANT DELETE ON blocks, published_traces TO memtrial_writer;
-- A memory system's builds are replaced when they expire, and pruned.
GRANT UPDATE, DELETE ON builds TO memtrial_writer;
-- The search index.
GRANT UPDATE ON spaces, terms, uses TO memtrial_writer;
GRANT DELETE ON recallable, postings, terms, rankings TO memtrial_writer;
-- Leave this one out on PostgreSQL without pgvector, where there is no such table.
GRANT DELETE ON neighbours TO memtrial_writer;
