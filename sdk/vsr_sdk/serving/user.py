"""Everything of one user that their cameras share."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from vsr_runtime.decoding.verifier import SENSITIVITY
from vsr_runtime.recognizer import Recognizer
from vsr_sdk.recording.json_file import JsonFile
from vsr_sdk.recording.project import Project
from vsr_sdk.recording.script import Script
from vsr_sdk.recording.studio import Studio
from vsr_sdk.recording.user_prompt import UserPrompt

SETTINGS_FILE, LOG_FILE = "settings.json", "requests.json"
_LOGGED_REQUESTS = 200
Sensitivity = Annotated[float, Field(ge=0, le=1)]
UnixTime = Annotated[float, Field(ge=0, lt=1e11)]


@dataclass(frozen=True)
class Settings:
    sensitivity: Sensitivity = SENSITIVITY
    voice: Annotated[str, Field(max_length=200)] | None = None
    """The name of a browser's voice. None lets the page choose, and "" is the chime."""


@dataclass(frozen=True)
class Request:
    """A phrase that the page announced."""

    time: UnixTime
    text: Annotated[str, Field(max_length=2000)]
    acknowledged: UnixTime | None = None


@dataclass(frozen=True)
class Model:
    """What all users share."""

    reader: Recognizer
    """With no prompt. Each user's reader is made from it, and so runs on the same engine."""
    engine: str | None
    script: Script


class ServedUser:
    """Hold `lock` for anything but reading with `prompt` and `settings`."""

    def __init__(
        self, name: str, model: Model, folder: Path, prompt_file: Path | None = None, token: str | None = None
    ) -> None:
        self.name, self.folder, self._model, self.lock = name, folder, model, threading.RLock()
        self.prompt = UserPrompt(model.reader, model.engine, folder, prompt_file)
        self.token = token
        """Theirs in the roster when they were opened."""
        self._settings = JsonFile(folder / SETTINGS_FILE, Settings)
        self._log = JsonFile(folder / LOG_FILE, list[Request])
        self.settings = self._settings.read() or Settings()
        self.is_closed, self.has_had_folder = False, folder.exists()

    @cached_property
    def studio(self) -> Studio:
        return Studio(Project(self.folder, self._model.script, self.prompt))

    @cached_property
    def requests(self) -> list[Request]:
        """Oldest first."""
        return self._log.read() or []

    def remember(self, settings: Settings) -> None:
        self._settings.write(settings)
        self.settings = settings

    def log(self, request: Request) -> None:
        """It takes the place of any request with the same time."""
        by_time = {one.time: one for one in (*self.requests, request)}
        requests = [by_time[time] for time in sorted(by_time)][-_LOGGED_REQUESTS:]
        self._log.write(requests)
        self.requests = requests

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            vars(self).pop("requests", None)
            if studio := vars(self).pop("studio", None):
                studio.enroller.close()
            # A connection may still point here, so nothing that was loaded stays.
            self.prompt = UserPrompt(self._model.reader, self._model.engine, self.folder)
            self.settings = Settings()
