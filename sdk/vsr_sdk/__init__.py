"""On-device lip reading that learns a user from a minute or two of video."""

from vsr_runtime.decoding.subtitles import to_srt, to_vtt
from vsr_runtime.decoding.transcript import Alternative, Diagnostics, Transcript, Update, Word
from vsr_runtime.enrolment.report import EnrolmentReport
from vsr_runtime.enrolment.user_text import add_text
from vsr_runtime.errors import (
    BackboneError,
    BackendError,
    EngineError,
    EnrolmentError,
    ExportError,
    GrammarError,
    LabelError,
    MissingExtraError,
    NoFaceError,
    OutputError,
    PromptError,
    TrainingError,
    UnreadableMouthError,
    VideoError,
    VsrError,
)
from vsr_runtime.evaluation.folder import FalseCommands
from vsr_runtime.evaluation.reliability import Reliability
from vsr_runtime.formats.scores import Comparison, ErrorRate, Score
from vsr_runtime.phrase_book import PhraseBook
from vsr_runtime.phrases.book import Take
from vsr_runtime.phrases.book_check import BookCheck, Misfit, PhraseScore
from vsr_runtime.progress import Progress
from vsr_runtime.recognizer import Recognizer
from vsr_runtime.streaming.endpointer import Endpointing
from vsr_runtime.streaming.stream import Preview, Stream
from vsr_runtime.text.labels import LeftOut
from vsr_runtime.vision.extract import extract_lips
from vsr_runtime.vision.frames import FrameOptions
from vsr_runtime.vision.lip_clip import CropSpec, LipClip
from vsr_runtime.vision.quality import PictureQuality
from vsr_sdk.enrolment import enroll
from vsr_sdk.evaluation.report import CommandScore, EvaluationReport, ReaderScores
from vsr_sdk.evaluation.run import evaluate

__all__ = [
    "Alternative",
    "BackboneError",
    "BackendError",
    "BookCheck",
    "CommandScore",
    "Comparison",
    "CropSpec",
    "Diagnostics",
    "Endpointing",
    "EngineError",
    "EnrolmentError",
    "EnrolmentReport",
    "ErrorRate",
    "EvaluationReport",
    "ExportError",
    "FalseCommands",
    "FrameOptions",
    "GrammarError",
    "LabelError",
    "LeftOut",
    "LipClip",
    "Misfit",
    "MissingExtraError",
    "NoFaceError",
    "OutputError",
    "PhraseBook",
    "PhraseScore",
    "PictureQuality",
    "Preview",
    "Progress",
    "PromptError",
    "ReaderScores",
    "Recognizer",
    "Reliability",
    "Score",
    "Stream",
    "Take",
    "TrainingError",
    "Transcript",
    "UnreadableMouthError",
    "Update",
    "VideoError",
    "VsrError",
    "Word",
    "add_text",
    "enroll",
    "evaluate",
    "extract_lips",
    "to_srt",
    "to_vtt",
]
