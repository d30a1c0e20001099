"""DagBag: the DAGs of a folder, loaded into this process, as users' own tests do."""

from pathlib import Path
from typing import Any

from slipstream.model.dag_folder import DagFolder
from slipstream.runtime.describe import describe, describe_file
from slipstream.runtime.loading import extend_import_path, load_file
from slipstream.sdk import port
from slipstream.sdk.dag import DAG
from slipstream.sdk.exceptions import AirflowDagDuplicatedIdException
from slipstream.sdk.log import LoggingMixin
from slipstream.sdk.queryable import DagModel
from slipstream.sdk.session import create_session

_being_loaded: set[str] = set()  # a DAG file that makes a DagBag would otherwise load itself without end


class DagBag(LoggingMixin):
    def __init__(
        self,
        dag_folder: str | Path | None = None,
        include_examples: bool = False,
        safe_mode: bool | None = None,
        read_dags_from_db: bool = False,
        *,
        collect_dags: bool = True,
        **_: Any,
    ) -> None:
        self.dag_folder = str(dag_folder or port.settings().dags_folder)
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self._asks_database = read_dags_from_db
        if collect_dags and not read_dags_from_db:
            self.collect_dags(safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str, session: Any = None) -> DAG | None:
        """With `read_dags_from_db`, it is loaded now, from the file that the database knows it by."""
        if dag_id not in self.dags and self._asks_database and (stored := DagModel.get_dagmodel(dag_id)):
            self._load_stored([stored])
        return self.dags.get(dag_id)

    def collect_dags_from_db(self) -> None:
        with create_session() as session:
            stored = session.query(DagModel).all()
        self._load_stored(stored)

    def _load_stored(self, stored: list[Any]) -> None:
        extend_import_path(port.settings())
        for fileloc in sorted({dag.fileloc for dag in stored if dag.is_active}):
            self.process_file(fileloc)

    def collect_dags(self, dag_folder: str | Path | None = None, safe_mode: bool | None = None, **_: Any) -> None:
        settings, folder = port.settings(), Path(dag_folder or self.dag_folder).absolute()
        extend_import_path(settings)
        extend_import_path(settings, folder)
        for fileloc in DagFolder(settings, folder, safe_mode=safe_mode).files():
            self.process_file(fileloc)

    def process_file(self, filepath: str | Path, only_if_updated: bool = True, safe_mode: bool = True) -> list[DAG]:
        fileloc = str(Path(filepath).absolute())
        if fileloc in _being_loaded:
            return []
        _being_loaded.add(fileloc)
        try:
            loaded = load_file(fileloc)
        finally:
            _being_loaded.discard(fileloc)
        describe_file(loaded)
        for dag in loaded.dags.values():
            try:
                self._add(dag)
            except AirflowDagDuplicatedIdException as error:
                loaded.errors.append(error)
        self.import_errors.pop(fileloc, None)
        if error_text := loaded.error:
            self.import_errors[fileloc] = error_text
        return [dag for dag in loaded.dags.values() if self.dags[dag.dag_id] is dag]

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        describe(dag)
        self._add(dag)

    def _add(self, dag: DAG) -> None:
        if (other := self.dags.get(dag.dag_id)) and other.fileloc != dag.fileloc:
            raise AirflowDagDuplicatedIdException(f"{other.fileloc} already defines DAG {dag.dag_id!r}.")
        self.dags[dag.dag_id] = dag
