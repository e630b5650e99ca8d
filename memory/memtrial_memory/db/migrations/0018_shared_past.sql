-- With beliefs_shared, this finds every shared belief, so that one user's view need not look among all users' links.
CREATE INDEX IF NOT EXISTS beliefs_shared_past ON beliefs (namespace_id, kind)
    WHERE user_text_id = '' AND status NOT IN ('active', 'disputed');
