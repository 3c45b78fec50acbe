-- The tables of format 1. Do not change them here: the files in migrations/ add what later formats need.

-- One row per fact about the file: its format version, and a digest of its views and macros.
create table _nb_meta (name varchar, value varchar);

-- One row per table that `load` created.
create table _nb_datasets (dataset varchar);

-- One row per batch. Its status is loaded, quarantined, accepted or unloaded.
create table _nb_batches (dataset varchar, batch integer, loaded_at timestamp, status varchar, note varchar);

-- One row per source of a batch. The batch's rows are those of its sources, in order of position.
create table _nb_files (
    dataset varchar, batch integer, position integer, path varchar, fingerprint varchar, n bigint
);

-- One row per model: its current version, whether a rollback holds it there, and the last number given out.
create table _nb_current (model varchar, id integer, pinned boolean, last_version integer);

-- One row per version of a model. The tables below hold its parts under the same id.
create table _nb_versions (
    id integer,
    model varchar,
    version integer,
    dataset varchar,
    trained_at timestamp,
    batches integer[],
    digest varchar,
    label varchar,
    method varchar,
    alpha double,
    n double,
    exact boolean,
    null_keys varchar[],
    settings varchar,
    held_out varchar
);

-- One row per class, numbered in the order of their text. `prior` is null unless the user set it.
create table _nb_classes (id integer, class_id integer, class varchar, n double, prior double, bias double);

-- One row per column that training saw. `novelty` is the fraction of unseen values that new rows should have.
create table _nb_columns (
    id integer, position integer, name varchar, role varchar, reason varchar, settled boolean, novelty double
);

-- One row per way to turn a feature into codes below `radix`: 0 is missing, 1 is unseen, and the rest are levels.
create table _nb_codings (
    id integer, coding_id integer, feature varchar, kind varchar, radix integer, is_primary boolean
);

-- One row per level: a category, a bin (low, high], or a single number (low = high) that no bin includes.
-- Code 0 is a level, with a null value, only where missing is a category.
create table _nb_levels (id integer, coding_id integer, code integer, value varchar, low double, high double);

-- One row per raw value of a category in training. Coding -1 is the label, whose code is class_id + 2.
create table _nb_spellings (id integer, coding_id integer, spelling varchar, value_key varchar, code integer);

-- One row per term. Its kind is table or gaussian.
create table _nb_terms (
    id integer, term_id integer, term varchar, kind varchar, codings integer[], weight double, smoothing double
);

-- One row per cell and class that occurred. A cell is the term's codes as one number, the last least significant.
create table _nb_counts (id integer, term_id integer, cell bigint, class_id integer, n double);

-- One row per class of a Gaussian term.
create table _nb_moments (id integer, term_id integer, class_id integer, n double, mean double, variance double);

-- One row per run of a job.
create table _nb_runs (
    run integer,
    job varchar,
    night date,
    started_at timestamp,
    finished_at timestamp,
    status varchar,
    model varchar,
    version integer,
    rows_loaded bigint,
    rows_in bigint,
    rows_out bigint,
    unseen bigint,
    missing bigint,
    error varchar
);

-- One row per feature of a run, and one with a null feature for its predicted classes.
create table _nb_drift (run integer, feature varchar, psi double, drifted boolean, unseen bigint, missing bigint);
