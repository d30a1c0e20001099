"""What differs between databases. Each file is imported only where its database is in use."""
