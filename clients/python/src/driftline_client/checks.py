"""What the engine would refuse, found while the sender can still mend it."""

import math
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

MAX_MESSAGE_BYTES = 1_000_000
MAX_NESTING = 32
MAX_NAME_BYTES = 256
MAX_EVENTS = 1000
LARGEST_INTEGER = 2**53

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ]([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)",
    re.ASCII,
)


class MessageError(ValueError):
    """The engine would refuse this message. Nothing was signed."""


def check_name(field: str, name: object) -> None:
    if not isinstance(name, str):
        raise MessageError(f"`{field}` must be a string, not {type(name).__name__}")
    if _CONTROL.search(name) or not 1 <= len(name.encode()) <= MAX_NAME_BYTES:
        raise MessageError(f"`{field}` must be 1 to {MAX_NAME_BYTES} bytes long, without control characters")


def check_size(value: bytes) -> None:
    if len(value) > MAX_MESSAGE_BYTES:
        raise MessageError(f"{len(value)} bytes, over the limit of {MAX_MESSAGE_BYTES}; send fewer readings at once")


def to_json(value: object, depth: int = 0) -> Any:
    """A copy in JSON's own types. NaN and infinity become null, as in the Rust client."""
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (dict, list, tuple, Mapping)):
        if depth == MAX_NESTING:
            raise MessageError(f"nested over {MAX_NESTING} deep; flatten the message")
        if isinstance(value, (list, tuple)):
            return [to_json(element, depth + 1) for element in value]
        return {key: to_json(member, depth + 1) for key, member in value.items()}
    if isinstance(value, Integral):
        if abs(integer := int(value)) > LARGEST_INTEGER:
            raise MessageError("an integer is past 2^53; send it as a string")
        # rfc8785 takes 2^53 itself only as a float.
        return integer if abs(integer) < LARGEST_INTEGER else float(integer)
    if isinstance(value, (Real, Decimal)):
        return to_json(float(value))
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise MessageError(f"the time {value} has no zone; give it one, as `datetime.now(UTC)` does")
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    raise MessageError(f"JSON cannot hold a {type(value).__name__}; send a number, string, list or dict")


def _is_timestamp(text: object) -> bool:
    try:
        return isinstance(text, str) and bool((parts := _RFC_3339.fullmatch(text)) and datetime.fromisoformat(parts[1]))
    except ValueError:
        return False


def check_body(body: dict[str, Any], channels: Collection[str]) -> None:
    """`body` comes from `to_json`. Without `channels`, any number or null may be a channel's value."""
    if isinstance(events := body.get("events"), list) and len(events) > MAX_EVENTS:
        raise MessageError(f"it has over {MAX_EVENTS} events; send them in several messages")
    readings = body.get("readings", [] if "events" in body else None)
    if not isinstance(readings, list):
        raise MessageError("`readings` must be an array, unless there are only `events`")
    names_a_channel = False
    for position, reading in enumerate(readings):
        if not isinstance(reading, dict):
            raise MessageError(f"`readings[{position}]`: a reading is a JSON object")
        if not _is_timestamp(reading.get("timestamp")):
            remedy = 'RFC 3339 with a zone, such as "2012-10-30T01:24:00Z", or a datetime'
            raise MessageError(f"`readings[{position}]`: `timestamp` must be {remedy}")
        for name, value in reading.items():
            if value is None or type(value) in (float, int):
                names_a_channel = names_a_channel or not channels or name in channels
            elif name in channels:
                raise MessageError(f"`readings[{position}]`: `{name}` must be a number, or None if it is missing")
    if readings and not names_a_channel:
        wanted = f"of these channels: {', '.join(channels)}" if channels else "number in it; do not send one as text"
        raise MessageError(f"no reading has any {wanted}")
