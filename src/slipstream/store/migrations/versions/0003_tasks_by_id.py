"""Finding tasks by id, and counting them without reading their rows."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    if not sa.inspect(op.get_bind()).has_index("slipstream_task", "slipstream_task_by_id"):
        op.create_index("slipstream_task_by_id", "slipstream_task", ["task_id"])
