"""What the page can do: look, save a take, enrol, and try the result."""

import base64
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2

from vsr_runtime import extras
from vsr_runtime.decoding.transcript import why_empty
from vsr_runtime.errors import PromptError, TrainingError, VideoError, VsrError
from vsr_runtime.limits import FPS, MAX_TAKE_SECONDS, MIN_TAKES
from vsr_runtime.progress import Progress
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.lip_clip import LipClip
from vsr_runtime.vision.movement import is_still
from vsr_sdk import enrolment
from vsr_sdk.recording.clip_folder import ClipFolder
from vsr_sdk.recording.viewfinder import Viewfinder

Reply = dict[str, Any]


class Studio:
    def __init__(self, engine: str | None, reader: Recognizer, folder: Path, script: Sequence[str]) -> None:
        self._engine, self._reader, self._folder = engine, reader, ClipFolder(folder, script)
        self._viewfinder, self._lock = Viewfinder(reader.crop_spec), threading.Lock()
        self._enrolment: Reply = {"status": "none"}
        self._personalised: Recognizer | None = None
        for earlier in sorted(folder.glob("prompt-*.npz"), key=lambda path: path.stat().st_mtime)[-1:]:
            with suppress(PromptError):  # it is another engine's
                self._personalised = reader.with_prompt(earlier)

    def state(self) -> Reply:
        folder = self._folder
        done = [take is not None for take in folder.takes]
        return {
            "folder": str(folder.path),
            "script": [{"text": text, "done": own} for text, own in zip(folder.script, done, strict=True)],
            "ready": sum(done) + folder.others >= MIN_TAKES,
            "enrolment": self._enrolment,
            "canTry": self._personalised is not None,
        }

    def preview(self, jpeg: bytes) -> Reply:
        crop, warning = self._viewfinder.view_of(jpeg)
        if crop is None:
            return {"crop": None, "warning": warning}
        png = cv2.imencode(".png", crop[..., ::-1] if crop.ndim == 3 else crop)[1].tobytes()
        return {"crop": "data:image/png;base64," + base64.b64encode(png).decode(), "warning": warning}

    def save(self, index: int, video: bytes) -> Reply:
        """A take that enrolment could not use is refused, and any earlier one stays."""
        if not 0 <= index < len(self._folder.script):
            raise VideoError("the script has no such sentence. Reload the page.")
        lips = self._lips(video)
        if is_still(lips):
            raise VideoError("the lips did not move. Say the sentence while it records.")
        if len(lips) > MAX_TAKE_SECONDS * FPS:
            raise VideoError(f"a take may last {MAX_TAKE_SECONDS} s at most.")
        with self._lock:
            self._require_idle()
            self._folder.save(index, video)
        return self.state()

    def enrol(self) -> Reply:
        extras.require("train", "The clips are saved. Enrolment")
        with self._lock:
            self._require_idle()
            self._enrolment = {"status": "running", "stage": "starting", "share": 0}
        threading.Thread(target=self._enrol, daemon=True).start()
        return self.state()

    def try_out(self, video: bytes) -> Reply:
        if (reader := self._personalised) is None:
            raise TrainingError("there is no prompt to try yet. Enrol first.")
        lips = self._lips(video)
        results = {"before": reader.unadapted().read(lips), "after": reader.read(lips)}
        return {name: result.text or f"Nothing: {why_empty(result)}" for name, result in results.items()}

    def _require_idle(self) -> None:
        if self._enrolment["status"] == "running":
            raise TrainingError("enrolment is running. Wait for it to end.")

    def _lips(self, video: bytes) -> LipClip:
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "take")
            path.write_bytes(video)
            try:
                return extract_lips(path, self._reader.crop_spec)
            except VsrError as error:
                raise type(error)(str(error).removeprefix(f"{path}: ")) from error

    def _enrol(self) -> None:
        def note(progress: Progress) -> None:
            share = progress.done / max(progress.total, 1)
            self._enrolment = {"status": "running", "stage": progress.stage, "share": share}

        outcome: Reply = {"status": "failed", "message": "Enrolment crashed. The terminal has the details."}
        try:
            out = self._folder.free_name("prompt-{}", ".npz")
            report = enrolment.enroll(self._folder.path, out, engine=self._engine, on_progress=note)
            self._personalised = self._reader.with_prompt(out)
            outcome = {
                "status": "done",
                "file": str(out),
                "kilobytes": round(report.size / 1000),
                "heldOut": report.held_out,
                "before": str(report.before.wer),
                "after": str(report.after.wer),
                "leftOut": list(map(str, report.left_out)),
            }
        except VsrError as error:
            outcome = {"status": "failed", "message": str(error)}
        finally:
            self._enrolment = outcome
