-- One row per local file that a version was trained on directly, which no output may overwrite.
create table _nb_training_files (id integer, path varchar);
