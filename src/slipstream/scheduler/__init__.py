"""The shell around the engine: the database, workers, files and the clock."""
