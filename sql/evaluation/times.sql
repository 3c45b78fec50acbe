-- One row per cell, in order: its number (infinity for other text), and its seconds since 1970 if it is a date, a
-- timestamp, a month, an ISO week or a quarter. Only forms that cannot confuse day and month are read.
select
    _nb_number(raw) as number,
    coalesce(
        epoch(_nb_cast_timestamp(raw)),
        epoch(try_strptime(
            if(regexp_matches(raw, '\d{4}'), _nb_trim(raw), null),
            ['%Y-%m', '%Y/%m', '%m/%Y', '%b-%Y', '%b %Y', '%B %Y', '%G-W%V']
        )),
        epoch(make_date(
            try_cast(regexp_extract(raw, '^(\d{4})[- ]?[Qq][1-4]$', 1) as integer),
            3 * try_cast(right(raw, 1) as integer) - 2,
            1
        ))
    ) as seconds
from _nb_values;
