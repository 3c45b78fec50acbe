-- A file that has the placeholder `scope` is installed twice: as nb_prior, say, over each model's current version,
-- and as nb_all_prior over every version.

-- One row per version in scope.
create or replace view _nb_${scope}models as
select
    versions.*,
    versions.id = current_versions.id as is_current,
    versions.id = current_versions.id and current_versions.pinned as pinned
from _nb_versions as versions
inner join _nb_current as current_versions on versions.model = current_versions.model
where ${every_version} or versions.id = current_versions.id;

-- One row per model.
create or replace view nb_${scope}models as
select
    model,
    version,
    dataset,
    label,
    method,
    alpha,
    n,
    trained_at,
    is_current,
    pinned,
    (held_out ->> 'accuracy')::double as held_out_accuracy,
    (held_out ->> 'log_loss')::double as held_out_log_loss,
    batches,
    settings,
    case
        when held_out is not null then coalesce(held_out ->> 'split_description', 'held out at random')
    end as held_out_split
from _nb_${scope}models
order by model, version;

-- One row per column that training saw, with its role.
create or replace view nb_${scope}columns as
select
    models.model,
    models.version,
    decisions.name,
    decisions.role,
    decisions.reason
from _nb_${scope}models as models
inner join _nb_columns as decisions on models.id = decisions.id
order by models.model, models.version, decisions.position;
