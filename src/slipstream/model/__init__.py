"""Plain data that every other part shares: states, DAGs, records, messages and settings."""
