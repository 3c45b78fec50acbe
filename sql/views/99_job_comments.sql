-- What the views of batches and runs hold, for any client to show.

comment on view nb_batches is 'One row per batch of a dataset.';
comment on column nb_batches.dataset is 'The name of the dataset.';
comment on column nb_batches.batch is 'The number of the batch, as in the column _nb_batch.';
comment on column nb_batches.loaded_at is 'When it was loaded, in UTC.';
comment on column nb_batches.status is 'loaded, quarantined, accepted or unloaded.';
comment on column nb_batches.n is 'Its rows.';
comment on column nb_batches.sources is 'The files or tables that it came from.';
comment on column nb_batches.note is 'Why it has its status.';

comment on view nb_runs is 'One row per run of a job.';
comment on column nb_runs.run is 'The number of the run.';
comment on column nb_runs.job is 'The path of the job file.';
comment on column nb_runs.night is 'The date that the run was for.';
comment on column nb_runs.started_at is 'When it started, in UTC.';
comment on column nb_runs.finished_at is 'When it ended, in UTC.';
comment on column nb_runs.status is 'running, succeeded, refused, failed, interrupted or skipped.';
comment on column nb_runs.model is 'The model of the job.';
comment on column nb_runs.version is 'The version that it used.';
comment on column nb_runs.rows_loaded is 'Rows that it added to the dataset.';
comment on column nb_runs.rows_in is 'Rows that it read to score.';
comment on column nb_runs.rows_out is 'Scored rows that it wrote.';
comment on column nb_runs.unseen is 'Scored cells with a value that training never saw.';
comment on column nb_runs.missing is 'Scored cells with no value.';
comment on column nb_runs.error is 'Why it failed or was refused.';
comment on column nb_runs.name is 'The name of the job, as in the column nb_job of its scores.';
comment on column nb_runs.candidate is 'The version that its training produced.';
comment on column nb_runs.promoted is 'Whether that version became current.';
comment on column nb_runs.quarantined is 'The batches that were in quarantine when it ended.';
comment on column nb_runs.note is 'Why the candidate was or was not promoted, and why each batch is in quarantine.';

comment on view nb_drift is 'One row per feature of a run that scored.';
comment on column nb_drift.run is 'The number of the run.';
comment on column nb_drift.night is 'The date that the run was for.';
comment on column nb_drift.model is 'The model that scored.';
comment on column nb_drift.version is 'The version that scored.';
comment on column nb_drift.feature is 'A feature, or null for the predicted classes.';
comment on column nb_drift.psi is 'The population stability index against the training data.';
comment on column nb_drift.drifted is 'Whether the index is high enough to report.';
comment on column nb_drift.unseen is 'Cells with a value that training never saw.';
comment on column nb_drift.missing is 'Cells with no value.';

comment on view nb_performance is 'One row per model, version and night: its scores against the labels loaded so far.';
comment on column nb_performance.model is 'The model that scored.';
comment on column nb_performance.version is 'The version that scored.';
comment on column nb_performance.night is 'The date that the run was for.';
comment on column nb_performance.n_scored is 'Rows that were scored.';
comment on column nb_performance.n_labelled is 'Scored rows whose key has a label in the dataset.';
comment on column nb_performance.accuracy is 'The fraction of labelled rows whose prediction is their label.';
comment on column nb_performance.baseline_accuracy is 'The fraction of labelled rows in the most frequent class.';
comment on column nb_performance.log_loss is 'The mean negative natural logarithm of the probability of the label.';
comment on column nb_performance.auc is 'The area under the ROC curve of each class, weighted by class size.';
