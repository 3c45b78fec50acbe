-- sqlfluff:dialect:sqlite
-- A JSON array of a text's words and single-character tokens. `word` is the run that ends at `position`.
with recursive _nb_scan (position, word) as (
    values (0, '')
    union all
    select
        position + 1 as position,
        iif(glob(${word_glob}, substr(${text}, position + 1, 1)), word || substr(${text}, position + 1, 1), '') as word
    from _nb_scan
    where position < length(${text})
)

select json_group_array(iif(word = '', substr(${text}, position, 1), word)) from _nb_scan
where iif(
    word = '',
    glob(${single_glob}, substr(${text}, position, 1)),
    length(word) >= ${min_length} and not glob(${word_glob}, substr(${text}, position + 1, 1))
);
