"""Short hashes that name content."""

import hashlib
from typing import Any

import msgspec


def digest(value: Any) -> str:
    """Returns 20 hex digits that identify bytes, or any other value by its JSON."""
    content = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return hashlib.sha256(content).hexdigest()[:20]


# The two cannot be one function: the state is keyed by `digest`, and stored alerts by this.
def short_hash(*parts: object) -> str:
    """Returns 16 hex digits that identify the parts by their `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
