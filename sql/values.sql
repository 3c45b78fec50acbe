-- What counts as the same value. Python calls these macros too, except for the tested fast paths in cells.py.
-- A macro repeats its argument wherever it is used; `list_transform([x], ...)[1]` computes x once.

-- Any cell as text. A float's NaN is how pandas writes missing, and its 1.0 is 1.
create or replace macro _nb_text(cell) as
case
    when typeof(cell) not in ('DOUBLE', 'FLOAT') then cell::varchar
    when try_cast(cell as double) = try_cast(cell as bigint) and abs(try_cast(cell as double)) < 1e16
        then try_cast(cell as bigint)::varchar
    when not isnan(try_cast(cell as double)) then cell::varchar
end;

-- Text without outer spaces of any kind, in composed form. Null if nothing is left.
create or replace macro _nb_trim(raw) as
nullif(
    trim(nfc_normalize(raw), url_decode('%20%09%0A%0D%C2%A0%E2%80%87%E2%80%89%E2%80%AF%E2%80%8B%E3%80%80%EF%BB%BF')), ''
);

-- Trimmed text in one case, with no no-break space. Two letters have an upper case whose lower() is another letter.
create or replace macro _nb_fold(raw) as
replace(replace(replace(lower(_nb_trim(raw)), 'ς', 'σ'), 'ß', 'ss'), chr(160), ' ');

-- The timestamp in UTC of text whose format cannot confuse day and month; otherwise null.
-- The offset is applied here because a cast would depend on the client's time zone and version.
create or replace macro _nb_timestamp(raw) as
try_strptime(
    regexp_replace(upper(raw), '(:\d\d(?:\.\d+)?) ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$', '\1'),
    [
        '%Y-%m-%d', '%Y/%m/%d', '%Y.%m.%d', '%Y年%m月%d日',
        '%Y-%m-%d %H:%M:%S', '%Y-%m-%dT%H:%M:%S', '%Y-%m-%d %H:%M:%S.%n', '%Y-%m-%dT%H:%M:%S.%n',
        '%Y-%m-%d %H:%M', '%Y-%m-%dT%H:%M', '%Y/%m/%d %H:%M:%S', '%Y/%m/%d %H:%M',
        '%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p',
        '%d %b %Y %H:%M:%S', '%d %b %Y %H:%M', '%d-%b-%Y %H:%M:%S', '%b %d, %Y %H:%M', '%b %d, %Y %I:%M %p',
        '%d %b %Y', '%d %B %Y', '%d-%b-%Y', '%d/%b/%Y', '%b %d, %Y', '%B %d, %Y', '%b %d %Y', '%B %d %Y'
    ]
)::timestamp - to_minutes(list_transform(
    [try_cast(rpad(replace(regexp_extract(raw, ':\d\d(?:\.\d+)? ?([+-]\d\d(:?\d\d)?)$', 1), ':', ''), 5, '0') as int)],
    lambda _nb_offset: _nb_offset // 100 * 60 + _nb_offset % 100
)[1]);

-- A time of day or a duration as HH:MM:SS, where the hours may pass 23.
create or replace macro _nb_time(raw) as
list_transform(
    [regexp_extract(
        lower(raw),
        '^(?:(\d{1,5}) days?,? )?(\d{1,2}):(\d\d)(:\d\d)?(?:\.0+|(\.\d*[1-9])0*)? ?([ap]m)?$',
        ['day', 'hour', 'minute', 'second', 'fraction', 'meridiem']
    )],
    lambda _nb_parts: printf(
        '%02d:%s%s%s',
        try_cast('0' || _nb_parts['day'] as int) * 24 + case _nb_parts['meridiem']
            when '' then try_cast(_nb_parts['hour'] as int)
            else try_cast(_nb_parts['hour'] as int) % 12 + 12 * (_nb_parts['meridiem'] = 'pm')::int
        end,
        _nb_parts['minute'], coalesce(nullif(_nb_parts['second'], ''), ':00'), _nb_parts['fraction']
    )
)[1];

-- One format for what containers write differently: 1.0, 1e-05, dates, times and booleans.
create or replace macro _nb_plain(raw) as
case
    when lower(raw) in ('true', 'false') then lower(raw)
    when not regexp_matches(raw, '^(-?\d|[A-Za-z]{3,9} \d)') then raw
    when regexp_full_match(raw, '-?(0|[1-9]\d*)\.0+') then regexp_replace(raw, '^-(0)\.0+$|\.0+$', '\1')
    when regexp_full_match(raw, '-?[1-9](\.\d+)?[eE](-0\d|\+1\d)')
        then rtrim(rtrim(try_cast(raw as decimal(38, 18))::varchar, '0'), '.')
    when regexp_matches(raw, '^\d{4}(-|/|\.|年)\d\d?\D\d|[A-Za-z]{3}.*\D\d{4}$')
        then coalesce(regexp_replace(_nb_timestamp(raw)::varchar, ' 00:00:00$', ''), raw)
    when regexp_matches(raw, '^(\d+ days?,? )?\d\d?:\d\d') then coalesce(_nb_time(raw), raw)
    else raw
end;

-- The key that all variants of one value share. Null if the value is missing.
create or replace macro _nb_key(raw, exact := false) as
list_transform(
    [case when not exact then _nb_fold(raw) when _nb_trim(raw) is not null then raw end],
    lambda _nb_folded: _nb_plain(_nb_folded)
)[1];

-- What tools write for a null. In a categorical column such text is missing, unless training saw it as a value.
create or replace macro _nb_null_marks() as
['na', '#n/a', 'nan', 'nat', 'null', '<na>', '\n'];

-- What is missing in a column of numbers or dates. Python's list_marks reads the literals of both lists.
create or replace macro _nb_missing_marks() as
_nb_null_marks()
|| ['n/a', 'n.a.', 'none', 'nil', '#nv', 'k.a.', 'k. a.', 'n.d.', 'n/d', 'missing', 'unknown']
|| ['?', '.', '..', '-', '--', '–', '—'];

-- The second key to try, where training never saw a value's key: its number as a typed column would write it, so that
-- 9.90 finds 9.9 and 007 finds 7; or its text in ASCII, if it has full-width characters. Null for a null mark.
create or replace macro _nb_fallback_key(value_key) as
case
    when list_contains(_nb_null_marks(), lower(value_key)) then null
    when regexp_full_match(value_key, '[+-]?(\d+\.?\d*|\.\d+)')
        then regexp_replace(
            regexp_replace(regexp_replace(value_key, '^\+?(-?)0*(\d)', '\1\2'), '^\+?(-?)\.', '\10.'),
            '\.0*$|(\.\d*[1-9])0+$',
            '\1'
        )
    when regexp_full_match(value_key, '-?\d(\.\d+[eE][+-]?|[eE][+-])\d\d?')
        then coalesce(rtrim(rtrim(nullif(try_cast(value_key as decimal(38, 18)), 0)::varchar, '0'), '.'), value_key)
    else translate(value_key, '０１２３４５６７８９ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ', '0123456789abcdefghijklmnopqrstuvwxyz')
end;

-- Whether text starts as a code with leading zeros does, such as 007.
create or replace macro _nb_is_padded(raw) as coalesce(regexp_matches(raw, '^\s*[-+]?0\d'), false);

-- Text in a numeric column: its number, null if it stands for missing, and infinity if it is other text.
create or replace macro _nb_number(raw) as
case
    when contains(raw, '_') then 'inf'::double
    when isfinite(try_cast(raw as double)) then try_cast(raw as double)
    when list_contains(_nb_missing_marks(), coalesce(_nb_fold(raw), 'na')) then null
    when isfinite(try_cast(replace(_nb_trim(raw), '−', '-') as double))
        then try_cast(replace(_nb_trim(raw), '−', '-') as double)
    else 'inf'::double
end;

-- Text in a datetime column: its whole hours since 1970 in UTC, null if it stands for missing, and infinity if it is
-- other text. A month means its first day, and a time of day is on the first day of 1970.
create or replace macro _nb_hours(raw) as
list_transform(
    list_transform(
        [coalesce(_nb_fold(raw), 'na')],
        lambda _nb_date_text: case
            when regexp_matches(_nb_date_text, '^\d\d?:') then '1970-01-01 ' || _nb_date_text
            when regexp_full_match(_nb_date_text, '\d{4}-\d\d') then _nb_date_text || '-01'
            when regexp_full_match(_nb_date_text, '\d{4}-\d\d-\d\d[ t]\d\d') then _nb_date_text || ':00'
            when regexp_full_match(_nb_date_text, '[a-z]{3,9}[ -]\d{4}') then '1 ' || replace(_nb_date_text, '-', ' ')
            else regexp_replace(_nb_date_text, '^(\d{4})(\d\d)(\d\d)$', '\1-\2-\3')
        end
    ),
    lambda _nb_full_text: case
        when not list_contains(_nb_missing_marks(), _nb_full_text)
            then coalesce(floor(epoch(_nb_timestamp(_nb_full_text)) / 3600), 'inf'::double)
    end
)[1];
