-- One row per distinct raw value, in input order: its display text, its key and its number.
select
    if(${exact}, raw, _nb_trim(raw)) as display_value,
    _nb_key(raw, exact := ${exact}) as value_key,
    coalesce(_nb_number(raw), 'nan'::double) as number,
    _nb_is_padded(raw) as padded
from _nb_values;
