"""The scheduler's decisions as pure code: events and the time go in, instructions come out."""
