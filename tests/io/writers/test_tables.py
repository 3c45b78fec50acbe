"""Tables as sinks, in DuckDB, SQLite, PostgreSQL (also through PgBouncer) and MariaDB."""

import datetime
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa
from conftest import T
from database_tables import DatabaseTable
from duckbayes.common.errors import DuckbayesError, GateError
from duckbayes.config.io import WriteOptions
from duckbayes.io import writers
from duckbayes.io.databases import RowFilter
from duckbayes.io.writers import RowReplacement
from reading import read_columns

SCORES = pa.table(
    {
        'select "x"; 100%s :a ? é': ["'); drop table t; --", 'a,"b"\n\\.🦆', ""],
        "id": [1, 2**60, None],
        "prediction": pa.array(["A", "NULL", None]).dictionary_encode(),
        "p": [216 / 241, 1e-300, None],
    }
)


@pytest.fixture(params=["local", "sqlite", "duckdb", "pgbouncer", "mariadb"])
def table(request, make_table):
    """A table in each dialect. The pooler is the stricter route to PostgreSQL."""
    return make_table(request.param, "Order %")


def test_names_and_values_are_only_ever_data(table):
    table.write_rows(SCORES)
    assert table.run_sql("select * from TABLE") == [tuple(row.values()) for row in SCORES.to_pylist()]
    if table.url:
        assert read_columns(table.url, table=table.name) == SCORES.to_pydict()


def test_an_existing_table_is_changed_only_on_request(table):
    table.write_rows(pa.table({"id": [1], "p_A": [0.5]}))
    with pytest.raises(DuckbayesError, match=r"exists.*--replace or --append"), table.open_sink(SCORES.schema):
        pytest.fail("refused only after the work")
    table.write_rows(pa.table({"p_B": [0.25], "ID": [2]}), append=True)
    assert table.run_sql("select * from TABLE order by id") == [(1, 0.5, None), (2, None, 0.25)]
    table.write_rows(pa.table({"id": ["k"]}), replace=True)
    assert table.run_sql("select * from TABLE") == [("k",)]


def test_a_rerun_replaces_only_the_rows_of_its_key(table):
    def write_night(job, day, row_id, **options):
        rows = pa.table({"job": [job], "night": [datetime.date(2024, 1, day)], "id": [row_id]})
        table.write_rows(rows, replacement=RowReplacement({"job": job, "night": f"2024-01-0{day}"}, **options))

    for row_id, (job, day) in enumerate([("east", 1), ("East", 1), ("east ", 1), ("east", 2), ("east", 1)]):
        write_night(job, day, row_id)
    assert table.run_sql("select id from TABLE order by id") == [(1,), (2,), (3,), (4,)]
    with pytest.raises(writers.ExistingRowsError):
        write_night("east", 2, 5, may_replace=False)
    write_night("east", 3, 6, may_replace=False, expired=RowFilter({"job": "east"}, before={"night": "2024-01-02"}))
    assert table.run_sql("select id from TABLE order by id") == [(1,), (2,), (3,), (6,)]


@pytest.mark.parametrize("options", [{"replace": True}, {"replacement": RowReplacement({"run": "mon"})}])
def test_a_failure_leaves_the_table_unchanged(table, options):
    table.run_sql("create table TABLE (run text, id bigint not null)", "insert into TABLE values ('mon', 1)")
    rows = pa.table({"run": ["mon"] * 3, "id": [2, 3, None], "extra": [1, 2, 3]})
    with pytest.raises(GateError), table.open_sink(rows.schema, **options) as sink:
        sink.write(rows.to_batches(1)[0])
        raise GateError("too many unseen values")
    with pytest.raises(DuckbayesError, match="Cannot write table"):
        table.write_rows(rows, **options)
    assert table.run_sql("select * from TABLE") == [("mon", 1)]


def test_replace_keeps_indexes_and_defaults(table):
    table.run_sql(
        "create table TABLE (id bigint, p double precision, region varchar(9) default 'east')",
        f"create unique index i_{uuid.uuid4().hex} on TABLE (id)",
        "insert into TABLE values (1, 0.1, 'west'), (9, 0.9, 'west')",
    )
    table.write_rows(pa.table({"id": ["1", "2"], "p": [0.5, 0.25], "p_new": [0.75, 1.0]}), replace=True)
    assert table.run_sql("select * from TABLE order by id") == [(1, 0.5, "east", 0.75), (2, 0.25, "east", 1.0)]
    with pytest.raises(DuckbayesError, match=r"(?i)unique|duplicate"):
        table.write_rows(pa.table({"id": [1]}), append=True)


@pytest.mark.parametrize(
    ("column_type", "values"),
    [("bigint", ["007"]), ("double precision", [2**53 + 1]), ("double precision", ["12345678901234567891"])],
)
def test_an_existing_column_never_changes_a_key_silently(table, column_type, values):
    table.run_sql(f"create table TABLE (id {column_type})")
    with pytest.raises(DuckbayesError, match=f"would change the value '{values[0]}'"):
        table.write_rows(pa.table({"id": values}), append=True)


def test_large_keys_stay_exact(table):
    keys = pa.table(
        {
            "unsigned": pa.array([7, 2**64 - 2, 2**64 - 1], pa.uint64()),
            "wide": pa.array([7, 10**19 + 1, 10**19 + 2], pa.decimal128(20, 0)),
            "money": pa.array([Decimal("1.5"), Decimal("1234567890123456.78"), 10**20], pa.decimal128(30, 2)),
        }
    )
    table.write_rows(keys.slice(0, 1))
    table.write_rows(keys.slice(1), append=True)
    stored = [[Decimal(str(cell)) for cell in row] for row in table.run_sql("select * from TABLE")]
    assert stored == [list(row.values()) for row in keys.to_pylist()]


def test_a_check_writes_nothing_and_names_a_required_column(table):
    def check_table(schema):
        options = WriteOptions(output=table.url, into=table.name, append=True)
        writers.check_output(options, writers.OverwriteGuard(), schema, connection=table.connection)

    check_table(SCORES.schema)
    assert not list(Path().iterdir())
    table.run_sql("create table TABLE (id bigint, tenant bigint not null)", "insert into TABLE values (1, 2)")
    check_table(pa.schema({"id": pa.int64(), "tenant": pa.int64(), "p": pa.float64()}))
    with pytest.raises(DuckbayesError, match="requires 'tenant'"):
        check_table(SCORES.schema)
    assert table.run_sql("select * from TABLE") == [(1, 2)]


@pytest.mark.parametrize("backend", ["local", "duckdb", "postgres", "mariadb"])
def test_a_schema_name_ignores_case_and_quotes(make_table, backend, request):
    table, schema = make_table(backend), f"sales_{uuid.uuid4().hex[:8]}"
    table.run_sql(f"create schema {schema}")
    request.addfinalizer(lambda: table.run_sql(f"drop schema {schema}{'' if backend == 'mariadb' else ' cascade'}"))
    for table.name in (f"{schema.title()}.scores", f"{schema.upper()}.SCORES", f'"{schema}"."scores"'):
        table.write_rows(pa.table({"id": [1]}), append=True)
    assert table.run_sql(f"select count(*) from {schema}.scores") == [(3,)]


@pytest.mark.parametrize("backend", ["postgres", "mariadb"])
def test_replace_does_not_cascade_to_another_table(make_table, backend):
    parent, child = make_table(backend), make_table(backend)
    parent.run_sql("create table TABLE (id int primary key)", "insert into TABLE values (1)")
    child.run_sql(
        f"create table TABLE (id int, foreign key (id) references {parent.name} (id) on delete cascade)",
        "insert into TABLE values (1)",
    )
    with pytest.raises(DuckbayesError, match=f"cascade to the rows of '{child.name}'"):
        parent.write_rows(pa.table({"id": [1]}), replace=True)
    assert child.run_sql("select * from TABLE") == [(1,)]


@pytest.mark.slow
def test_long_text_and_many_columns_pass_through_the_limited_cache(sh):
    sh.train(T)
    numbers = ", ".join(f"range + {index} as n{index}" for index in range(300))
    note = "if(range < 10, '', repeat(md5(range::text), 600))"
    query = f"create table wide as select 'red' as colour, 'S' as size, {note} as note, {numbers} from range(3000)"
    sh(["sql", "--write", query])
    sh("score t wide --into scores")
    assert sh.query("select sum(length(note)), sum(n299) from scores") == [(2990 * 32 * 600, sum(range(299, 3299)))]


def test_postgresql_keeps_grants_and_policies(make_table, request):
    table, role = make_table("postgres"), f"role_{uuid.uuid4().hex[:8]}"
    table.run_sql(f"create role {role} login password 'role-secret'")
    request.addfinalizer(lambda: table.run_sql(f"drop owned by {role}", f"drop role {role}"))
    role_url = sa.make_url(table.url).set(username=role, password="role-secret").render_as_string(hide_password=False)
    as_role = DatabaseTable("postgres", role_url, table.name)
    table.write_rows(pa.table({"id": [1]}))
    table.run_sql(f"grant select on TABLE to {role}")
    table.write_rows(pa.table({"id": [2, 20]}), replace=True)
    assert as_role.run_sql("select * from TABLE") == [(2,), (20,)]
    with pytest.raises(DuckbayesError, match="permission denied"), as_role.open_sink(SCORES.schema, append=True):
        pytest.fail("refused only after the work")
    table.run_sql(
        f"grant insert, delete on TABLE to {role}",
        "alter table TABLE enable row level security",
        "create policy small on TABLE using (id < 10)",
    )
    table.write_rows(pa.table({"id": [3, 30]}), replace=True)
    assert as_role.run_sql("select * from TABLE") == [(3,)]
    as_role.write_rows(pa.table({"id": ["4"]}), replace=True)
    assert table.run_sql("select * from TABLE order by id") == [(4,), (30,)]


def test_mariadb_keeps_a_table_that_it_cannot_roll_back(make_table):
    table = make_table("mariadb")
    table.run_sql("create table TABLE (id int primary key) engine = MyISAM", "insert into TABLE values (1)")
    with pytest.raises(DuckbayesError, match="InnoDB"):
        table.write_rows(pa.table({"id": [2, 2]}), replace=True)
    assert table.run_sql("select * from TABLE") == [(1,)]


def test_mariadb_keeps_a_bare_table_when_its_replacement_fails(make_table):
    table = make_table("mariadb")
    table.write_rows(pa.table({"id": [1]}))
    with pytest.raises(DuckbayesError, match="Cannot write table"):
        table.write_rows(pa.table({"p": [float("inf")]}), replace=True)
    assert table.run_sql("select * from TABLE") == [(1,)]


@pytest.mark.parametrize("backend", ["duckdb", "postgres", "mariadb"])
def test_types_survive_a_round_trip(make_table, backend):
    table, timestamp = make_table(backend), datetime.datetime(2024, 1, 31, 12, 0, 0, 500)
    rows = pa.table(
        {
            "flag": [True, False],
            "money": [Decimal("1.50"), None],
            "day": [timestamp.date(), None],
            "naive": [timestamp, None],
            "zoned": pa.array([timestamp.replace(tzinfo=datetime.UTC), None], pa.timestamp("us", "Asia/Tokyo")),
            "code": ["a", "A"],
        }
    )
    table.write_rows(rows)
    expected = rows.to_pydict() | ({"zoned": [timestamp, None]} if backend == "mariadb" else {})
    actual = read_columns(table.url, table=table.name)
    assert actual == expected
    assert type(actual["flag"][0]) is bool
    assert table.run_sql("select count(distinct code) from TABLE") == [(2,)]
