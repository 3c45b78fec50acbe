-- One row per text, in order: the list of its tokens, then of its substrings that are two characters of one class.
select
    regexp_extract_all(folded, ${token_pattern}) || flatten(list_transform(
        coalesce(regexp_extract_all(folded, ${bigram_run_pattern}), []),
        lambda run: list_transform(range(1, length(run)), lambda position: substr(run, position, 2))
    )) as tokens
from (select ${folded_text} as folded from _nb_values);
