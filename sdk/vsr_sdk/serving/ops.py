"""What a client can ask for. Each function is the op of that name, and its arguments are the op's fields."""

import base64
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import ConfigDict, StrictInt, TypeAdapter, validate_call

from vsr_runtime.errors import PromptError, VideoError, VsrError
from vsr_runtime.text.normalisation import phrase_key
from vsr_sdk.recording.recorder import RecordedTake
from vsr_sdk.recording.script import TALK, checked_phrase
from vsr_sdk.recording.studio import Json
from vsr_sdk.recording.take_check import require_whole
from vsr_sdk.serving.session import Options, Session
from vsr_sdk.serving.user import Request, Settings
from vsr_sdk.serving.users import SingleUser

Record = TypeVar("Record", Options, Settings)
Op = Callable[..., Json | None]
OPS: dict[str, Op] = {}
"""Each returns any further fields of its answer."""
_MAX_PLAYED_BYTES = 64 << 20


def _op(function: Op) -> Op:
    OPS[function.__name__] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
    return function


@_op
def users(session: Session, /) -> Json:
    return {"users": session.users.names(), "single": isinstance(session.users, SingleUser)}


@_op
def user(session: Session, /, name: str, enrolled: bool = True) -> None:
    session.choose(session.users.get(name), must_read=enrolled)


@_op
def add_user(session: Session, /, name: str) -> None:
    session.users.add(name)


@_op
def erase(session: Session, /, name: str) -> None:
    session.users.erase(name)


@_op
def options(session: Session, /, **changes: Any) -> None:
    session.configure(_changed(session.options, changes))


@_op
def settings(session: Session, /, **changes: Any) -> None:
    with session.locked() as owner:
        owner.remember(_changed(owner.settings, changes))


@_op
def status(session: Session, /) -> Json:
    with session.locked() as owner:
        project, phrases = owner.studio.project, list(owner.prompt.current().takes)
        spellings = {phrase_key(text): text for text in phrases}
        session.follow_changes()
        return {
            "user": owner.name,
            "problem": session.problem,
            "phrases": phrases,
            "yes": spellings.get(phrase_key(project.choices.yes)),
            "no": spellings.get(phrase_key(project.choices.no)),
            "settings": asdict(owner.settings),
            "requests": [vars(request) for request in owner.requests],
            "undo": project.history.next_undo,
            "redo": project.history.next_redo,
        }


@_op
def end(session: Session, /) -> None:
    session.camera.end()


@_op
def press(session: Session, /) -> None:
    session.camera.press()


@_op
def release(session: Session, /) -> None:
    session.camera.release()


@_op
def other_face(session: Session, /) -> None:
    session.camera.follow_other_face()


@_op
def correct(session: Session, /, id: StrictInt, text: str | None) -> None:
    """It teaches the user who said it, even if the connection has gone on to another."""
    if (final := session.finals.get(id)).user is None:
        raise PromptError("this final was read for no user, so there is no prompt to teach.")
    with session.editing(final.user) as project:
        project.correct(final.update, None if text is None else checked_phrase(text))


@_op
def learn(session: Session, /, text: str, hands_free: bool = True) -> None:
    """The next utterance becomes a take of this phrase in the prompt. No video is kept."""
    phrase = checked_phrase(text)

    def save(take: RecordedTake) -> None:
        assert take.lips is not None
        require_whole(take.lips, phrase)
        with session.editing() as project:
            project.learn(phrase, take.lips)

    with session.editing():
        session.camera.record(phrase, hands_free, save)


@_op
def record(session: Session, /, text: str, hands_free: bool = True, replaces: str | None = None) -> None:
    """The next utterance becomes a clip of this line of the script."""

    def save(take: RecordedTake) -> None:
        with session.locked() as owner:
            owner.studio.save(line.text, take.footage, replaces)

    with session.editing() as project:
        line = project.line(text if text == TALK else checked_phrase(text))
        session.camera.record(line.text, hands_free, save)


@_op
def stop(session: Session, /) -> None:
    session.camera.stop()


@_op
def cancel(session: Session, /) -> None:
    session.camera.cancel()


@_op
def takes(session: Session, /) -> Json:
    with session.locked() as owner:
        held = owner.prompt.book(owner.prompt.current().path).takes
    return {
        "takes": [{name: getattr(one, name) for name in ("id", "text", "source", "date")} for one in held]
    }


@_op
def script(session: Session, /) -> Json:
    with session.locked() as owner:
        return owner.studio.describe()


@_op
def enrol(session: Session, /, drop_corrections: bool = False) -> None:
    with session.locked() as owner:
        owner.studio.enrol(drop_corrections)


@_op
def cancel_enrolment(session: Session, /) -> None:
    with session.locked() as owner:
        owner.studio.enroller.cancel()


@_op
def clip(session: Session, /, name: str) -> Json:
    with session.locked() as owner:
        take = owner.studio.project.folder.take(name)
    if take.version[0] > _MAX_PLAYED_BYTES:
        raise VideoError(f"{take.path} is over {_MAX_PLAYED_BYTES >> 20} MB. Open it in a video player.")
    return {"video": base64.b64encode(take.path.read_bytes()).decode()}


@_op
def log(session: Session, /, request: Request) -> None:
    with session.locked() as owner:
        owner.log(request)


def _edit_op(name: str) -> Op:
    """An op that is the `Project` method of the same name."""

    def edit(session: Session, /, **fields: Any) -> None:
        with session.editing() as project:
            validate_call(getattr(project, name))(**fields)

    return edit


_EDITS = (
    *("add_phrase", "add_answers", "rename_phrase", "remove_phrase", "remove_take", "remove_clip"),
    *("use_sentences", "adopt", "relabel", "undo", "redo"),
)
OPS |= {name: _edit_op(name) for name in _EDITS}


def _changed(record: Record, changes: Json) -> Record:
    if unknown := sorted(changes.keys() - vars(record).keys()):
        raise VsrError(f"there is no field {unknown[0]!r:.80}. There are: {', '.join(vars(record))}.")
    return TypeAdapter(type(record)).validate_python(asdict(record) | changes)
