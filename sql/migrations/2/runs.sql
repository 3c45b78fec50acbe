-- Job names, promotion decisions, quarantine causes and measured performance.

-- `candidate` is the version that the run's training produced, and `promoted` whether it became current.
-- `quarantined` lists the batches that were in quarantine when the run ended.
alter table _nb_runs add column name varchar;
alter table _nb_runs add column candidate integer;
alter table _nb_runs add column promoted boolean;
alter table _nb_runs add column quarantined integer[];
alter table _nb_runs add column note varchar;
update _nb_runs set name = parse_filename(job, true, 'both_slash');

-- One row per batch in which a run found a fault. `loaded_at` distinguishes it from a batch of a dropped dataset.
create table _nb_batch_faults (dataset varchar, batch integer, loaded_at timestamp, run integer, kind varchar);

-- One row per run whose scores are in _nb_keyed_scores, with its version's label encoder as JSON, because
-- labels may arrive after that version has been dropped.
create table _nb_keyed_runs (
    run integer,
    name varchar,
    night date,
    dataset varchar,
    model varchar,
    version integer,
    label varchar,
    label_encoder varchar
);

-- One row per scored record of a dataset with a key, whatever the sink. `prediction` and `probabilities` follow
-- that encoder's levels. `label` is null until a batch, `label_batch`, brings it.
create table _nb_keyed_scores (
    run integer,
    dataset varchar,
    key varchar,
    prediction integer,
    probabilities double[],
    label varchar,
    label_batch integer
);

-- One row per model, version and night of _nb_keyed_runs. It outlives the scores that it was measured on.
create table _nb_performance (
    model varchar,
    version integer,
    night date,
    n_scored bigint,
    n_labelled bigint,
    accuracy double,
    baseline_accuracy double,
    log_loss double,
    auc double
);
