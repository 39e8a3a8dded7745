"""A client's message in, the server's messages out."""

import json
import traceback
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.errors import VsrError
from vsr_sdk.recording.studio import Json
from vsr_sdk.serving.backlog import Message
from vsr_sdk.serving.ops import OPS
from vsr_sdk.serving.session import Session

_OBJECT = TypeAdapter(dict[str, Any])
_LONGEST_NAME = 80


def respond(session: Session, message: Message, max_op_characters: int) -> list[str]:
    """Any updates that it caused, and then its answer. A frame is answered only if it is at fault."""
    op: str | None = None
    answer: Json | None = None
    try:
        if isinstance(message, str):
            op, fields = _parsed(message, max_op_characters)
            answer = {"kind": "done", "op": op, **_run(session, op, fields)}
        else:
            op = "frame"
            session.push(message)
    except Exception as error:
        answer = {"kind": "error", "op": op, "message": _explained(error)}
    return _replies(session, answer)


def catch_up(session: Session) -> list[str]:
    """For a connection that sends nothing, which must still let go of an erased user."""
    with suppress(OSError):  # the next call tries again
        session.follow_changes()
    return _replies(session, None)


def _replies(session: Session, answer: Json | None) -> list[str]:
    replies = [*session.outbox, *([answer] if answer else [])]
    session.outbox.clear()
    return [json.dumps(reply, default=str) for reply in replies]


def _parsed(text: str, max_characters: int) -> tuple[str, Json]:
    if len(text) > max_characters:
        raise VsrError(f"an op has up to {max_characters} characters. Send frames as binary messages.")
    fields = _OBJECT.validate_json(text)
    if not isinstance(op := fields.pop("op", None), str):
        raise VsrError('a text message is a JSON object with an "op", such as {"op": "end"}.')
    return op[:_LONGEST_NAME], fields


def _run(session: Session, op: str, fields: Json) -> Json:
    if op not in OPS:
        raise VsrError(f"there is no op {op!r}. There are: {', '.join(sorted(OPS))}.")
    session.follow_changes()
    result = OPS[op](session, **fields)
    session.follow_changes()
    return result or {}


def _explained(error: Exception) -> str:
    if isinstance(error, VsrError):
        return str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))[:_LONGEST_NAME] or 'the message'}: {first['msg']}."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}."
    traceback.print_exception(error)
    return "the server failed. Its terminal has the details."
