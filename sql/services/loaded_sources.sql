-- One row per source that was loaded into a dataset, or that a model was trained on directly.
select path
from _nb_files
where path is not null
union
select path
from _nb_training_files
union
select dataset
from _nb_versions
where dataset is not null and batches is null;
