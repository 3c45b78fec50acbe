-- One row per value of column `a` with a value of column `b`: P(b | a), over the rows that have both.
create or replace macro nb_given(source, a, b) as table
    with _nb_pairs as (
        select
            _nb_a,
            _nb_b,
            _nb_key(_nb_text(_nb_a)) as a_key,
            _nb_key(_nb_text(_nb_b)) as b_key,
            count(*) as n
        from (
            select
                columns(lambda _nb_heading: _nb_name(_nb_heading) = _nb_name(a)) as _nb_a,
                columns(lambda _nb_heading: _nb_name(_nb_heading) = _nb_name(b)) as _nb_b
            from query_table(source)
        )
        group by _nb_a, _nb_b
    ),

    _nb_variants as (
        select
            *,
            sum(n) over (partition by _nb_a) as a_variant_n,
            sum(n) over (partition by _nb_b) as b_variant_n
        from _nb_pairs
        where a_key is not null and b_key is not null
    ),

    _nb_merged as (
        select
            n,
            first(_nb_a) over (partition by a_key order by a_variant_n desc, _nb_a asc) as a_value,
            first(_nb_b) over (partition by b_key order by b_variant_n desc, _nb_b asc) as b_value,
            sum(n) over (partition by a_key) as a_n
        from _nb_variants
    )

    select
        a_value,
        b_value,
        sum(n)::bigint as n,
        sum(n)::double / any_value(a_n) as probability
    from _nb_merged
    group by a_value, b_value
    order by a_value, b_value;
