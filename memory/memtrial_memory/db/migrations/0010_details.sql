-- JSON: the turns of a conversation, the results of scripted tools, and what the run did in its workspace.
-- NULL for a run that has none of those.
ALTER TABLE runs ADD COLUMN $if_not_exists details TEXT;
