"""What a DAG can tell about its stored runs."""


class DagQueries:
    pass
