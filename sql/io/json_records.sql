-- One row per record of a JSON file, as text.
select *  -- noqa: AM04
from read_json(${path}, format = 'auto', records = true, columns = ${types}, maximum_object_size = 33554432);
