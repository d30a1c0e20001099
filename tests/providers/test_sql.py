"""SQL operators and hooks, against PostgreSQL and SQLite."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

DAY = datetime(2024, 3, 5, tzinfo=UTC)


def test_extract_transform_load(site, postgres, postgres_server, succeed):
    (site.path / "orders.csv").write_text('1,Zoë,10.50\n2,"O\'Brien; drop table orders",4.25\n3,Zoë,1.00\n')
    site.write(
        "sql/totals.sql",
        "create table {{ params.table }} as select customer, sum(amount) total, date '{{ ds }}' as day\r\n"
        "from orders where amount > %(least)s group by 1;\r\n",
        header="\ufeff",
    )
    site.write(
        "etl.py",
        """
        from airflow.providers.postgres.hooks.postgres import PostgresHook
        from airflow.providers.postgres.operators.postgres import PostgresOperator

        with DAG("etl", **MANUAL):
            create = PostgresOperator(task_id="create", sql=[
                "create table orders (id int primary key, customer text, amount numeric)",
                "create table report (customer text primary key, cents int)",
            ])

            @task
            def extract():
                PostgresHook().copy_expert("copy orders from stdin with csv", str(HOME / "orders.csv"))

            transform = PostgresOperator(
                task_id="transform", sql="sql/totals.sql", params={"table": "totals"}, parameters={"least": 2}
            )

            @task
            def load():
                hook = PostgresHook(postgres_conn_id="postgres_default")
                print(hook.get_uri())
                frame = hook.get_df("select customer, total from totals")
                rows = [(row.customer, round(row.total * 100)) for row in frame.itertuples()]
                for _ in range(2):
                    hook.insert_rows("report", rows, ["customer", "cents"], replace=True, replace_index="customer")

            read = PostgresOperator(task_id="read", sql="select total, day from totals order by 1")

            @task
            def describe(rows):
                return [f"{total:.1f} on {day:%d %b}" for total, day in rows]

            vacuum = PostgresOperator(task_id="vacuum", sql="vacuum report", autocommit=True)
            create >> extract() >> transform >> load() >> read >> vacuum
            describe(read.output)
        """,
    )
    run = succeed(site, "etl", logical_date=DAY)
    assert postgres("select * from report order by cents") == [("O'Brien; drop table orders", 425), ("Zoë", 1050)]
    assert site.result(run, "describe") == ["4.2 on 05 Mar", "10.5 on 05 Mar"]
    assert "***@127.0.0.1" in site.log(run, "load")
    assert postgres_server.password not in site.log(run, "load")


def test_postgres_operator_arguments(site, postgres, succeed):
    site.write(
        "arguments.py",
        """
        from airflow.hooks.postgres_hook import PostgresHook
        from airflow.operators.postgres_operator import PostgresOperator

        with DAG("arguments", **MANUAL):
            PostgresOperator(task_id="rolled_back", sql=["create table half (n int)", "select 1 / 0"])
            PostgresOperator(task_id="kept", sql=["create table kept (n int)", "select 1 / 0"], autocommit=True)
            PostgresOperator(task_id="database", sql="select current_database()::text", database="postgres")
            PostgresOperator(
                task_id="settings",
                sql="select current_setting('application_name'), current_setting('work_mem')",
                runtime_parameters={"application_name": "nightly -c work_mem=9MB", "statement_timeout": "3s"},
            )
            PostgresOperator(task_id="elsewhere", sql="select 1", default_args={"postgres_conn_id": "absent"})
        """,
    )
    run = succeed(site, "arguments", failing=["rolled_back", "kept", "elsewhere"])
    assert postgres("select tablename from pg_tables where schemaname = 'public'") == [("kept",)]
    assert "postgres" in str(site.result(run, "database"))
    assert "'nightly -c work_mem=9MB', '4MB'" in str(site.result(run, "settings"))
    assert "`absent` isn't defined" in site.log(run, "elsewhere")


def test_each_era_gets_the_driver_that_it_had(site, postgres, succeed):
    site.configure(slipstream__airflow3_dags="new")
    site.write(
        "drivers.py",
        """
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        def driver():
            return type(PostgresHook().get_conn()).__module__.partition(".")[0]

        with DAG("old", **MANUAL):
            task(driver)()
            PythonOperator(
                task_id="tuple",
                python_callable=lambda: PostgresHook().get_first("select 0; select 2 in %s", [(1, 2)])[0],
            )
        with DAG("new", **MANUAL):
            task(driver)()
        """,
    )
    old, new = succeed(site, "old"), succeed(site, "new")
    assert (site.result(old, "driver"), site.result(old, "tuple")) == ("psycopg2", True)
    assert site.result(new, "driver") == "psycopg"


def test_checks_branches_and_sensor(site, postgres, succeed):
    postgres("create table sales (id int, amount int); insert into sales values (1, 5), (2, 7), (3, null)")
    site.write(
        "checks.py",
        """
        from airflow.providers.common.sql.operators.sql import *
        from airflow.providers.common.sql.sensors.sql import SqlSensor

        with DAG("checks", default_args={"conn_id": "postgres_default", "table": "sales"}, **MANUAL):
            SQLCheckOperator(task_id="has_rows", sql="select count(*) from sales")
            SQLCheckOperator(task_id="has_refunds", sql="select count(*) from sales where amount < 0")
            SQLValueCheckOperator(task_id="total", sql="select sum(amount) from sales", pass_value=12)
            SQLThresholdCheckOperator(task_id="range", sql="select 6", min_threshold=1, max_threshold="select 7")
            SQLColumnCheckOperator(task_id="unique", column_mapping={"id": {"unique_check": {"equal_to": 0}}})
            SQLColumnCheckOperator(task_id="no_nulls", column_mapping={"amount": {"null_check": {"equal_to": 0}}})
            SQLTableCheckOperator(task_id="size", checks={"three": {"check_statement": "count(*) = 3"}})
            BranchSQLOperator(
                task_id="branch", sql="select count(*) > 9 from sales",
                follow_task_ids_if_true=["many"], follow_task_ids_if_false=["few"],
            ) >> [EmptyOperator(task_id="many"), EmptyOperator(task_id="few")]
            SqlSensor(task_id="wait", sql="select count(*) from pg_tables where tablename = 'late'", poke_interval=0.05)
            SQLExecuteQueryOperator(task_id="late", sql="create table late (n int)")
        """,
    )
    run = succeed(site, "checks", failing=["has_refunds", "no_nulls"])
    assert {name for name, state in site.states(run).items() if state == "skipped"} == {"many"}
    assert site.states(run)["wait"] == "success"


def test_sqlite_operator(site, succeed):
    file = site.path / "my data.db"
    site.cli("connections", "add", "sqlite_default", "--conn-type", "sqlite", "--conn-host", file)
    site.write(
        "lite.py",
        """
        from airflow.providers.sqlite.operators.sqlite import SqliteOperator

        with DAG("lite", **MANUAL):
            create = SqliteOperator(task_id="create", sql="create table days (day text)")
            create >> SqliteOperator(task_id="fill", sql="insert into days values (?)", parameters=["{{ ds }}"])
        """,
    )
    succeed(site, "lite", logical_date=DAY)
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("select * from days").fetchall() == [("2024-03-05",)]


def test_operators_for_other_databases(site, succeed):
    """The Connection's type chooses the hook, so SQLite can show what each operator does with its own arguments."""
    site.env["AIRFLOW_CONN_LITE"] = "sqlite://"
    site.write(
        "others.py",
        """
        from slipstream.sdk.providers.removed_sql import MsSqlOperator, MySqlOperator, SnowflakeOperator

        with DAG("others", default_args={"sql": "select 7 as n", "mssql_conn_id": "lite"}, **MANUAL):
            snow = SnowflakeOperator(task_id="snow", snowflake_conn_id="lite", database="db", schema="raw")
            assert (snow.hook_params, snow.database) == ({"database": "db", "schema": "raw"}, None)
            rows = [MySqlOperator(task_id="my", mysql_conn_id="lite").output, MsSqlOperator(task_id="ms").output]
            PythonOperator(task_id="show", python_callable=repr, op_args=[[*rows, snow.output]])
        """,
    )
    assert site.result(succeed(site, "others"), "show") == "[[(7,)], [(7,)], [{'n': 7}]]"


def test_connections_test_command(site, postgres, postgres_server):
    assert "works" in site.cli("connections", "test", "postgres_default").stdout
    site.env["AIRFLOW_CONN_WRONG"] = f"postgres://etl:not-the-password@127.0.0.1:{postgres_server.port}/postgres"
    assert "authentication failed" in site.cli("connections", "test", "wrong", status=1).stderr


def test_tasks_find_their_libraries_loaded(site, postgres, succeed):
    site.write(
        "warm.py",
        """
        from airflow.operators.postgres_operator import PostgresOperator

        with DAG("warm", **MANUAL):
            @task
            def look():
                loaded = {"pandas", "airflow.providers.postgres.hooks.postgres"} <= sys.modules.keys()
                import pandas
                return loaded
            look()
        """,
    )
    assert site.result(succeed(site, "warm"), "look") is True
