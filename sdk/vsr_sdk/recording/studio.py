"""What the page can do, and the state that it draws. One action runs at a time."""

import base64
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
from pydantic import validate_call

from vsr_runtime.errors import EnrolmentError, PromptError, VsrError
from vsr_runtime.recognizer import Recognizer
from vsr_sdk.recording.captions import Captions
from vsr_sdk.recording.capture import SpeechCapture, TalkCapture
from vsr_sdk.recording.clip_folder import Take
from vsr_sdk.recording.enroller import Enroller
from vsr_sdk.recording.footage import CameraFrame, write_video
from vsr_sdk.recording.outcome import Outcome, digest_of, prompts_in
from vsr_sdk.recording.project import Edit, Project
from vsr_sdk.recording.script import TALK, Line
from vsr_sdk.recording.take_check import TakeCheck, least_seconds
from vsr_sdk.recording.viewfinder import Viewfinder

Reply = dict[str, Any]


class Closed(Exception):
    """The command is ending."""


@dataclass(frozen=True)
class _Recording:
    capture: SpeechCapture | TalkCapture
    text: str
    replaces: str | None


class Studio:
    def __init__(self, engine: str | None, reader: Recognizer, project: Project) -> None:
        self._engine, self._reader, self._project = engine, reader, project
        self._viewfinder, self._check = Viewfinder(reader.crop_spec), TakeCheck(reader.crop_spec)
        self._enroller = Enroller(engine, project, self._check)
        self._lock, self._closed = threading.Lock(), False
        self._listener: _Recording | Captions | None = None
        self._captions: Captions | None = None
        self._prompts: list[Path] = []
        edits: list[Callable[..., None]] = [
            *(project.add_phrase, project.rename_phrase, project.delete_phrase, project.use_sentences),
            *(project.adopt, project.relabel, project.delete_take, project.undo),
            *(self.record, self.enrol, self.caption, self.correct),
        ]
        others: list[Callable[..., Reply | None]] = [self.state, self.frames, self.stop, self.cancel]
        self._edits = {action.__name__ for action in edits}
        self.actions = {action.__name__: validate_call(action) for action in (*edits, *others)}

    def act(self, name: str, /, **arguments: Any) -> Reply:
        """An action's own reply, or else the state after it."""
        with self._lock:
            if self._closed:
                raise Closed
            if name in self._edits and self._enroller.status.running:
                raise EnrolmentError("enrolment is running. Wait for it to end, or cancel it.")
            return self.actions[name](**arguments) or self.state()

    def video(self, name: str) -> Path:
        with self._lock:
            return self._project.folder.take(name).path

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._enroller.close()

    def state(self) -> Reply:
        project, enroller = self._project, self._enroller
        lines, strays = project.lines()
        enroller.review(lines)
        # In this order, so that work which ends meanwhile is not reported as over without its result.
        status, reviewing = enroller.status, enroller.is_reviewing
        phrases = project.script.choices.phrases
        return {
            "folder": str(project.folder.path),
            "sentences": {
                "count": len(project.script.sentences),
                "used": project.script.choices.with_sentences,
            },
            "lines": [self._line(line) for line in lines],
            "strays": [self._take(take) for take in strays],
            "reviewing": reviewing,
            "alike": [pair for pair in enroller.alike if set(pair) <= set(phrases)],
            "obstacle": enroller.obstacle(lines),
            "shortfall": enroller.shortfall(lines),
            "undo": project.history[-1].name if project.history else None,
            "enrolment": asdict(status),
            "result": None if status.running else self._result(lines),
        }

    def record(self, text: str, hands_free: bool = True, replaces: str | None = None) -> None:
        """Waits for one take of a line. It replaces no take but the one that is named."""
        self._project.line(text)
        spec = self._reader.crop_spec
        capture = TalkCapture() if text == TALK else SpeechCapture(spec, least_seconds(text), hands_free)
        self._listener = _Recording(capture, text, replaces)

    def stop(self) -> None:
        if isinstance(self._listener, _Recording):
            self._listener.capture.stop()

    def cancel(self) -> None:
        self._listener = None
        if self._enroller.status.running:
            self._enroller.cancel()

    def frames(self, frames: list[CameraFrame]) -> Reply:
        reply = self._view(frames[-1]) if frames else {}
        if isinstance(listener := self._listener, Captions):
            for frame in frames:
                listener.push(frame)
            return reply | {"partial": listener.partial, "captions": list(map(asdict, listener.latest))}
        return reply | (self._capture(listener, frames) if listener else {"phase": None})

    def enrol(self) -> None:
        self._listener = None
        self._enroller.start(self._project.lines()[0])

    def caption(self, sensitivity: float | None = None) -> None:
        self._listener = captions = self._require_prompt()
        captions.restart(sensitivity)

    def correct(self, number: int, text: str | None) -> None:
        self._project.history.append(Edit("the correction", self._require_prompt().correct(number, text)))

    def _capture(self, recording: _Recording, frames: Sequence[CameraFrame]) -> Reply:
        capture = recording.capture
        try:
            for frame in frames:
                if take := capture.push(frame):
                    self._listener = None
                    self._save(recording, take)
                    return {"saved": True, "state": self.state()}
        except VsrError as error:
            self._listener = None
            return {"refused": str(error)}
        return {"phase": capture.phase, "secondsLeft": capture.seconds_left}

    def _save(self, recording: _Recording, frames: Sequence[CameraFrame]) -> None:
        with TemporaryDirectory() as scratch:
            write_video(video := Path(scratch, "take.mp4"), frames)
            lips = self._check.accept(video, recording.text, self._project.line(recording.text).takes)
            self._check.remember(self._project.save_take(recording.text, video, recording.replaces), lips)

    def _view(self, frame: CameraFrame) -> Reply:
        crop, warning = self._viewfinder.view_of(frame.picture())
        if crop is None:
            return {"crop": None, "warning": warning}
        png = cv2.imencode(".png", crop[..., ::-1] if crop.ndim == 3 else crop)[1].tobytes()
        return {"crop": "data:image/png;base64," + base64.b64encode(png).decode(), "warning": warning}

    def _line(self, line: Line) -> Reply:
        return {
            "text": line.text,
            "kind": line.kind,
            "wanted": line.wanted,
            "done": len(self._enroller.usable(line)),
            "takes": list(map(self._take, line.takes)),
        }

    def _take(self, take: Take) -> Reply:
        return {"name": take.name, "text": take.text, "problem": self._check.problem(take)}

    def _result(self, lines: Sequence[Line]) -> Reply | None:
        if (captions := self._newest_prompt()) is None:
            return None
        outcome = Outcome.beside(captions.prompt)
        return asdict(outcome) | {
            "file": str(captions.prompt),
            "stale": outcome.made_from not in (None, digest_of(lines)),
            "phrases": captions.phrases,
            "sensitivity": captions.sensitivity,
            "captions": list(map(asdict, captions.latest)),
        }

    def _newest_prompt(self) -> Captions | None:
        if (prompts := prompts_in(self._project.folder.path)) != self._prompts:
            self._prompts, self._captions = prompts, None
            for prompt in reversed(prompts):
                with suppress(VsrError):  # it is another engine's, or damaged
                    self._captions = Captions(self._engine, self._reader, prompt)
                    break
        return self._captions

    def _require_prompt(self) -> Captions:
        if (captions := self._newest_prompt()) is None:
            raise PromptError("there is no prompt to try yet. Enrol first.")
        return captions
