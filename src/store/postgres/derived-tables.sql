-- Derived tables that need no new format: a store that lacks them gets them when its derived rows are rebuilt.

CREATE TABLE IF NOT EXISTS afresh.fingerprints (
    project text COLLATE "C", row_id bigint, fingerprint bytea NOT NULL,
    PRIMARY KEY (project, row_id)
);
ALTER TABLE afresh.fingerprints ALTER fingerprint SET STATISTICS 0;

CREATE TABLE IF NOT EXISTS afresh.step_states (
    project text COLLATE "C", row_id bigint, states bytea NOT NULL,
    PRIMARY KEY (project, row_id)
);
ALTER TABLE afresh.step_states ALTER states SET STATISTICS 0;
