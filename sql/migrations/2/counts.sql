-- A cache of the counts of large datasets, so that training reads only new rows. Its rows may be deleted at any time.
-- Each `counts` is an Arrow IPC stream with one row per column, raw value, raw label and batch.

-- One row per model. `state` is JSON: how the rows were counted, and each batch's row count and checksum. `counts` is
-- the sum of the model's rows of _nb_batch_counts, or null while there is only one.
create table _nb_count_sets (dataset varchar, model varchar, state varchar, counts blob);

-- One row per increment: the counts of rows that were added to `batches`, or the negated counts of replaced rows.
create table _nb_batch_counts (dataset varchar, model varchar, increment integer, batches integer[], counts blob);
