-- The rows of count_values.sql for several columns, with the other columns summed out of each. Counting columns with
-- few values jointly hashes the label once for all of them.
select
    "column",
    value,
    label,
    fold,
    sum(n)::bigint as n,
    fsum(weight) as weight
from ${entries}
group by all;
