"""The side of the fork that runs users' code. It stays small, because a fork costs by the page."""
