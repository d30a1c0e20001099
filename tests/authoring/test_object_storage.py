"""ObjectStoragePath, on the local disk and on fsspec's store in memory."""

import pytest
from airflow.decorators import task
from airflow.io.path import ObjectStoragePath


def test_names_need_no_store():
    path = ObjectStoragePath("s3://warehouse@bucket/raw/") / "a@b.tar.gz"
    assert (path.conn_id, path.bucket, path.key, path.suffix) == ("warehouse", "bucket", "raw/a@b.tar.gz", ".gz")
    assert str(path.with_name("c")) == "s3://warehouse@bucket/raw/c"
    assert path.parent.parent.parent == ObjectStoragePath("s3://bucket", conn_id="warehouse")
    with pytest.raises(TypeError, match="not on this machine"):
        open(path)  # noqa: PTH123, SIM115


def test_a_connection_is_never_ignored(here):
    with pytest.raises(ValueError, match="No installed provider can use Connection 'account'"):
        ObjectStoragePath("memory://account@bucket/a").exists()


def test_moving_a_folder_between_stores(here, tmp_path):
    local, remote = ObjectStoragePath(f"file://{tmp_path}/out"), ObjectStoragePath(f"memory://{tmp_path.name}/in")
    (local / "deep").mkdir(parents=True)
    (local / "deep/a.txt").write_text("é", encoding="utf-8")
    local.move(remote)
    assert not local.exists()
    assert list(remote.iterdir()) == [remote / "deep"]
    (found,) = remote.rglob("*.txt")
    assert (found.read_text("utf-8"), found.stat().st_size) == ("é", 2)
    found.unlink()
    with pytest.raises(FileNotFoundError):
        found.unlink()


def test_a_path_is_rendered_and_passed_between_tasks(dag, tmp_path):
    @task
    def write(path):
        path.write_bytes(b"data")
        return path

    @task
    def read(path):
        return f"{path.name}: {path.read_text()}"

    read(write(ObjectStoragePath(tmp_path) / "{{ dag.dag_id }}.txt"))
    assert dag.test().get_task_instance("read").xcom_pull("read") == "d.txt: data"
