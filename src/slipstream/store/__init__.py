"""Every query and migration. Functions take the connection of a transaction that the caller holds."""
