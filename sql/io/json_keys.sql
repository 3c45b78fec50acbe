-- One row per JSON type and list of keys that a file's records have, in order of first appearance.
with records as (
    select
        json_type(parsed.json) as json_type,
        json_keys(parsed.json) as key_list,
        row_number() over () as position
    from read_json_objects($path, format = 'auto', maximum_object_size = 33554432) as parsed
)

select
    json_type,
    key_list,
    count(*) as record_count,
    min(position) as first_position
from records
group by json_type, key_list
order by first_position;
