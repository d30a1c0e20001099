"""Messages on a byte stream: a length, then MessagePack."""

from collections.abc import Iterator

from msgspec import DecodeError, msgpack

from slipstream.model.sizes import MAX_MESSAGE_BYTES

HEADER_BYTES = 4


def frame(message: object) -> bytes:
    body = msgpack.encode(message)
    return len(body).to_bytes(HEADER_BYTES) + body


def unframe(buffer: bytearray) -> Iterator[bytes]:
    """Take each complete message off the front of `buffer`."""
    while len(buffer) >= HEADER_BYTES:
        end = HEADER_BYTES + int.from_bytes(buffer[:HEADER_BYTES])
        if end > MAX_MESSAGE_BYTES:
            raise DecodeError(f"a message of {end:,} bytes is past the limit")
        if len(buffer) < end:
            return
        body = bytes(buffer[HEADER_BYTES:end])
        del buffer[:end]
        yield body
