-- The digests of the selected rows that the next load reads again: those whose cursor is null or the highest.
-- The cursor is stored as text, so it is compared as a number and as a time too. A surplus digest matches no row.
-- noqa: disable=references.qualification
with selected_rows as not materialized (
    select
        *,
        try_cast(${column} as double) as _nb_number,
        case when try_cast(${column} as double) is null then try_cast(${column} as timestamptz) end as _nb_time
    from ${records}
    where ${condition}
),

highest as (
    select
        max(_nb_number) as _nb_highest_number,
        max(_nb_time) as _nb_highest_time
    from selected_rows
)

select coalesce(list(${digest}), []) as row_digests
from selected_rows
cross join highest
where
    ${column} is null
    or ${column} = $cursor_value
    or selected_rows._nb_number = highest._nb_highest_number
    or selected_rows._nb_time = highest._nb_highest_time;
