-- One row per run of a job.
create or replace view nb_runs as
select * from _nb_runs
order by run;

-- One row per feature of a run that scored, and one with a null feature for its predicted classes.
create or replace view nb_drift as
select
    runs.run,
    runs.night,
    runs.model,
    runs.version,
    drift.feature,
    drift.psi,
    drift.drifted,
    drift.unseen,
    drift.missing
from _nb_drift as drift
inner join _nb_runs as runs on drift.run = runs.run
order by runs.run asc, drift.psi desc;

-- One row per model, version and night that a job scored, if the model's dataset has a key.
create or replace view nb_performance as
select * from _nb_performance
order by model, night, version;
