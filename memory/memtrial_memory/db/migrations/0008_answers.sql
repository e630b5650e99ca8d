-- JSON: each field's value as the grader read it, so that a report runs no field type's code.
-- NULL if the reply held no answer, and in the runs that 0.1.0 stored.
ALTER TABLE runs ADD COLUMN $if_not_exists answer TEXT;
