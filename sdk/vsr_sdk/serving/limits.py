"""What one server accepts. docs/protocol.md lists these."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    connections: int = 64
    message_bytes: int = 8 << 20
    op_characters: int = 256 << 10
    backlog_bytes: int = 32 << 20
    """With this much waiting, the server stops reading from that client."""
    frames_a_second: float = 500
    ops_a_second: float = 50
    lag_seconds: float = 2.0
    """A camera whose frames have waited this long loses them."""
    send_seconds: float = 10.0
    """A client that takes no message for this long is cut off."""
    sweep_seconds: float = 1.0
    """How often the server, and each idle connection, looks for erased users."""
