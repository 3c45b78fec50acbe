-- Keys, stored reader options, replaced sources, cursors and score tables.

-- `read_options` and `column_formats` are JSON objects: the reader options that apply to every load, and the decimal
-- mark or date order that the reader inferred for each column.
alter table _nb_datasets add column key_columns varchar[];
alter table _nb_datasets add column read_options varchar;
alter table _nb_datasets add column column_formats varchar;

-- `n` counts the source's rows that the dataset table holds now; `record_count` and `byte_count` describe the source.
-- `replaces` marks a load with --replace, and `replaced_by` is the batch of the load that supersedes this one.
-- `keeps_duplicates` exempts the load from the overlap check.
-- In a batch of several sources, the dataset's column _nb_source holds the `position` of each row's source.
alter table _nb_files add column record_count bigint;
alter table _nb_files add column byte_count bigint;
alter table _nb_files add column replaces boolean;
alter table _nb_files add column replaced_by integer;
alter table _nb_files add column keeps_duplicates boolean;
update _nb_files set record_count = n, replaces = false, keeps_duplicates = true;

-- One row per database source and cursor column. The next load reads the rows from `cursor_value` up again, and
-- leaves out those whose MD5 digest is in `row_digests`.
create table _nb_cursors (
    dataset varchar, path varchar, cursor_column varchar, cursor_value varchar, row_digests varchar[]
);

-- One row per table of this file and model that has written scores to it.
create table _nb_score_tables (table_name varchar, model varchar);
