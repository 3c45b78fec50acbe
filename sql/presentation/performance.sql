-- One row per night and version of one model with labelled scores, newest first, with the version's held-out accuracy.
select
    measured.*,
    models.held_out_accuracy
from nb_performance as measured
left join nb_all_models as models on measured.model = models.model and measured.version = models.version
where measured.model = $model and measured.accuracy is not null
order by measured.night desc, measured.version desc;
