"""Ways to score one Arrow table: each stores it in a container, and returns the first class's probabilities."""

import sqlite3
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import duckbayes
import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

_SQL_TYPES = {
    pa.string(): sa.Text(),
    pa.int64(): sa.BigInteger(),
    pa.float64(): sa.Double(),
    pa.bool_(): sa.Boolean(),
    pa.date32(): sa.Date(),
    pa.time64("us"): sa.Time(),
    pa.timestamp("us"): sa.DateTime(),
    pa.timestamp("us", "UTC"): sa.DateTime(timezone=True),
    pa.decimal128(9, 2): sa.Numeric(9, 2),
}


class Scorers:
    """Scores tables, which have a column `key` in ascending order, with `model` of the database at `path`."""

    def __init__(self, path, model, request):
        self.path, self.model, self.request = Path(path), model, request
        self.database = duckbayes.connect(path)

    def score(self, container, table):
        return list(getattr(self, f"score_{container}")(table))

    def _score_source(self, source, **options):
        scores = self.database.score(self.model, source, allow_unseen=True, **options)
        return scores.sort_values("key", key=lambda keys: keys.astype(int)).filter(regex="^p_").iloc[:, 0]

    def score_arrow(self, table):
        return self._score_source(table)

    def score_pandas(self, table):
        return self._score_source(table.to_pandas())

    def score_csv(self, table):
        table.to_pandas().to_csv(path := self.path.with_name("rows.csv"), index=False)
        return self._score_source(path)

    def score_json(self, table):
        table.to_pandas().to_json(path := self.path.with_name("rows.json"), orient="records", date_format="iso")
        return self._score_source(path)

    def score_parquet(self, table):
        pq.write_table(table, path := self.path.with_name("rows.parquet"))
        return self._score_source(path)

    def score_sheet(self, table):
        workbook = openpyxl.Workbook()
        workbook.active.append(table.column_names)
        for row in table.to_pylist():
            workbook.active.append([c.replace(tzinfo=None) if hasattr(c, "tzinfo") else c for c in row.values()])
        workbook.save(path := self.path.with_name("rows.xlsx"))
        return self._score_source(path)

    def score_one_row(self, table):
        estimator = self.database.model(self.model)
        return [next(iter(estimator.predict_proba_one(row).values())) for row in table.to_pylist()]

    def score_macro(self, table):
        with duckdb.connect(self.path, read_only=True) as connection:
            connection.execute("set timezone = 'Asia/Tokyo'").register("new_rows", table)
            query = "select arg_min(posterior, class) from nb_posterior(?, 'new_rows') group by key order by key"
            return [row[0] for row in connection.execute(query.replace("?", f"'{self.model}'")).fetchall()]

    @contextmanager
    def _create_table(self, url, table):
        columns = (sa.Column(field.name, _SQL_TYPES[field.type]) for field in table.schema)
        declared = sa.Table(f"rows_{uuid.uuid4().hex}", sa.MetaData(), *columns)
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        with engine.begin() as connection:
            declared.create(connection)
            connection.execute(declared.insert(), table.to_pylist())
        try:
            yield engine, declared.name
        finally:
            declared.drop(engine)

    def _score_database(self, url, table):
        with self._create_table(url, table) as (_, name):
            return self._score_source(url, table=name)

    def score_sqlite(self, table):
        return self._score_database(f"sqlite:///{self.path.with_name('rows.sqlite')}", table)

    def score_postgres(self, table):
        return self._score_database(self.request.getfixturevalue("postgres_url"), table)

    def score_mariadb(self, table):
        return self._score_database(self.request.getfixturevalue("mariadb_url"), table)

    def _run_export(self, execute, dialect, name, table):
        rows = execute(self.database.export(self.model, table=name, dialect=dialect))
        return [row[table.num_columns + 2] for row in sorted(rows, key=lambda row: row[0])]

    def score_duckdb_export(self, table):
        with duckdb.connect() as connection:
            connection.execute("set timezone = 'America/Lima'").register("new_rows", table)
            return self._run_export(lambda query: connection.execute(query).fetchall(), "duckdb", "new_rows", table)

    def score_sqlite_export(self, table):
        path = self.path.with_name("rows.sqlite")
        with self._create_table(f"sqlite:///{path}", table) as (_, name), closing(sqlite3.connect(path)) as connection:
            return self._run_export(lambda query: connection.execute(query).fetchall(), "sqlite", name, table)

    def score_postgres_export(self, table):
        url = self.request.getfixturevalue("postgres_url")
        with self._create_table(url, table) as (engine, name), engine.connect() as connection:
            driver = connection.connection.driver_connection
            driver.execute("set timezone = 'Asia/Tokyo'")
            return self._run_export(lambda query: driver.execute(query).fetchall(), "postgres", name, table)

    def score_spark(self, table):
        frame = self.request.getfixturevalue("spark").createDataFrame(table)
        rows = self.database.score(self.model, frame, allow_unseen=True).toPandas().sort_values("key")
        return rows.filter(regex="^p_").iloc[:, 0]

    def score_spark_export(self, table):
        spark = self.request.getfixturevalue("spark")
        spark.createDataFrame(table).createOrReplaceTempView("new_rows")
        return self._run_export(lambda query: spark.sql(query).collect(), "spark", "new_rows", table)


SOURCES = ["arrow", "pandas", "csv", "json", "parquet", "sheet", "sqlite", "postgres", "mariadb"]
ENGINES = ["one_row", "macro", "duckdb_export", "sqlite_export", "postgres_export"]
SPARK_ENGINES = ["spark", "spark_export"]
