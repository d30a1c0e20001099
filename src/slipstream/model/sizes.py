"""How large the things that users hand in may be."""

from slipstream.model.errors import UserError

MIB = 2**20

MAX_ID_LENGTH = 250
MAX_URI_LENGTH = 1500
MAX_XCOM_BYTES = 64 * MIB
MAX_VARIABLE_BYTES = 16 * MIB
MAX_CONNECTION_BYTES = MIB
MAX_CONF_BYTES = MIB
MAX_IMPORT_FILE_BYTES = 256 * MIB
MAX_DAG_FILE_BYTES = 32 * MIB
MAX_PARSE_OUTPUT_BYTES = 64 * MIB
MAX_MESSAGE_BYTES = 512 * MIB
MAX_TASKS_PER_DAG = 50_000
MAX_EDGES_PER_DAG = 1_000_000
MAX_BACKFILL_RUNS = 50_000
MAX_COUNT = 2**31 - 1  # slots, retries, priorities: what an INTEGER column holds on every database


def in_mib(size: int) -> str:
    return f"{size / MIB:,.1f} MiB".replace(".0 ", " ")


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(
            f"{what} is too large: {size:,} bytes, and the limit is {in_mib(limit)}. "
            "Keep large data in a file or a database, and pass its location."
        )


def check_name(what: str, name: str) -> None:
    """Refuse a key or an id that could not be stored, or shown on one line."""
    if not name.strip():
        raise UserError(f"The {what} is empty.")
    if len(name) > MAX_ID_LENGTH:
        raise UserError(f"The {what} {name[:40]!r}… has {len(name):,} characters; the limit is {MAX_ID_LENGTH}.")
    if not name.isprintable():
        raise UserError(f"The {what} {name!r} holds a character that cannot be printed.")
