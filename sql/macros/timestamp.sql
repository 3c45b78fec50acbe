-- As _nb_timestamp, and many times as fast on ISO 8601 text, which it casts. It also reads named time zones.
-- Scoring does not use it, because what a cast accepts depends on the client's version.
create or replace macro _nb_cast_timestamp(raw) as
coalesce(
    case
        when not regexp_matches(raw, '^\s*\d{4}\D') then null
        -- A cast to timestamp would drop a UTC offset, and not apply it.
        when regexp_matches(raw, ':\d\d\s*[^\d\s:.]|:\d\d\.\d+\s*[^\d\s]')
            then make_timestamp(epoch_us(try_cast(raw as timestamptz)))
        else try_cast(raw as timestamp)
    end,
    _nb_timestamp(_nb_trim(raw))
);
