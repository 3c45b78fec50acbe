-- The two large tables, filtered to the current versions. A join alone would read every version's rows; this filter
-- reaches the scan. The placeholder `only` makes a view read these if its scope is the current versions.
create or replace view _nb_current_counts as
select * from _nb_counts
where id in (select current_versions.id from _nb_current as current_versions);

create or replace view _nb_current_levels as
select * from _nb_levels
where id in (select current_versions.id from _nb_current as current_versions);
