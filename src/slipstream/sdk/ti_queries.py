"""What a task instance can ask of, and change in, the database."""


class TaskInstanceQueries:
    pass
