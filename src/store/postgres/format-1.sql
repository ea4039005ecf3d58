-- Every key starts with the project, except in `settings`, which is store-wide.
-- Each table has one index, so that no plan depends on statistics that a new project lacks.

CREATE EXTENSION IF NOT EXISTS vector;
CREATE SCHEMA IF NOT EXISTS afresh;

-- The format versions, the embedder settings and the API keys.
CREATE TABLE afresh.settings (name text COLLATE "C" PRIMARY KEY, value text NOT NULL);

-- The source rows. `place` is the row id, and `mark` a tombstone. Rows are `json` because `jsonb` cannot hold every string.
CREATE TABLE afresh.entries (
    project text COLLATE "C", place bigint, run json, record json,
    PRIMARY KEY (project, place)
);
CREATE TABLE afresh.notes (
    project text COLLATE "C", place bigint, note json NOT NULL,
    PRIMARY KEY (project, place)
);
CREATE TABLE afresh.erased (project text COLLATE "C", mark bytea, PRIMARY KEY (project, mark));

-- Derived tables, rebuilt by `afresh reindex`. `gists` is entry metadata, `piles` vector buckets, `lane` a partition.
CREATE TABLE afresh.projects (project text COLLATE "C" PRIMARY KEY, state text NOT NULL) WITH (fillfactor = 30);
CREATE TABLE afresh.ids (
    project text COLLATE "C", is_note boolean, id text COLLATE "C", place bigint NOT NULL,
    PRIMARY KEY (project, is_note, id)
);
CREATE TABLE afresh.vectors (
    project text COLLATE "C", key bytea, codes bytea NOT NULL,
    PRIMARY KEY (project, key)
);
CREATE TABLE afresh.summaries (
    project text COLLATE "C", place bigint, summary bytea NOT NULL,
    PRIMARY KEY (project, place)
);
CREATE TABLE afresh.gists (
    project text COLLATE "C", place bigint, gist bytea NOT NULL,
    PRIMARY KEY (project, place)
);
CREATE TABLE afresh.postings (
    project text COLLATE "C", key bigint, place bigint,
    PRIMARY KEY (project, key, place)
);
CREATE TABLE afresh.members (
    project text COLLATE "C", lane smallint, hash bigint, at bigint, place bigint, variant bigint NOT NULL,
    PRIMARY KEY (project, lane, hash, at, place)
);
CREATE TABLE afresh.piles (
    project text COLLATE "C", lane smallint, hash bigint, pile bytea NOT NULL,
    PRIMARY KEY (project, lane, hash)
);
CREATE TABLE afresh.trials (
    project text COLLATE "C", number bigint, place bigint,
    at bigint NOT NULL, mode smallint NOT NULL, credit real NOT NULL, codes bytea NOT NULL,
    PRIMARY KEY (project, number, place)
);

-- Each distinct vector of a partition. Rows are never updated, so a repeated task does not modify the index.
-- `shelf` is a hash of the project and the partition. A large partition gets a partial HNSW index.
CREATE TABLE afresh.points (
    project text COLLATE "C", shelf bigint, hash bigint, embedding halfvec NOT NULL,
    PRIMARY KEY (project, shelf, hash)
);
ALTER TABLE afresh.points ALTER embedding SET STORAGE MAIN;

-- The planner's statistics hold samples of a column, which would survive an erasure.
ALTER TABLE afresh.ids ALTER id SET STATISTICS 0;
ALTER TABLE afresh.vectors ALTER key SET STATISTICS 0, ALTER codes SET STATISTICS 0;
ALTER TABLE afresh.summaries ALTER summary SET STATISTICS 0;
ALTER TABLE afresh.gists ALTER gist SET STATISTICS 0;
ALTER TABLE afresh.trials ALTER codes SET STATISTICS 0;
ALTER TABLE afresh.points ALTER embedding SET STATISTICS 0;
