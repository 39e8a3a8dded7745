"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from vsr_runtime.decoding.verifier import SENSITIVITY
from vsr_runtime.errors import GrammarError
from vsr_runtime.formats.manifest import DEFAULT_MODEL
from vsr_runtime.inference.backends.choice import BACKENDS
from vsr_runtime.limits import MAX_SOURCE_FPS
from vsr_runtime.recognizer import Recognizer, Search
from vsr_runtime.text.phrase_file import read_phrases
from vsr_runtime.text.text_file import read_text
from vsr_runtime.vision.frames import Region

PATH = click.Path(path_type=Path, readable=False)

video = click.option("--video", type=PATH, required=True, metavar="DIR", help="A folder of labelled clips.")
labels = click.option(
    "--labels", type=PATH, help="CSV, TSV or JSON Lines, in place of the folder's metadata.csv."
)
engine = click.option("--engine", show_default=DEFAULT_MODEL, help="An engine's folder or built-in name.")
backbone = click.option(
    "--backbone", show_default=DEFAULT_MODEL, help="A backbone's folder or built-in name."
)
prompt = click.option("--prompt", type=PATH, help="A user's prompt file.")
phrases = click.option("--phrases", type=PATH, help="A file of what may be said, one phrase a line.")
grammar = click.option("--grammar", type=PATH, help="A file of rules, such as (bin|lay) (blue|red) [please].")
word_times = click.option("--word-times", type=PATH, help="A table of file_name,word,start,end in seconds.")
splits = click.option(
    "--splits", metavar="FILE", help="A table of split and file_name or speaker, or grid-unseen."
)
cache = click.option("--cache", type=PATH, metavar="DIR", help="Keep the lip crops here for later runs.")
free = click.option("--free", is_flag=True, help="Decode without any grammar or phrases.")
reject = click.option("--reject/--no-reject", default=True, help="Give no text where the lips match nothing.")
sensitivity = click.option(
    "--sensitivity", type=click.FloatRange(0, 1), default=SENSITIVITY, help="Higher accepts more."
)
hotwords = click.option("--hotwords", type=PATH, help="A file of names and jargon to favour, one a line.")
cropped = click.option("--cropped", is_flag=True, help="The video is already aligned mouth crops.")
not_commands = click.option(
    "--not-commands", type=PATH, metavar="DIR", help="Clips of talk, chewing and the like."
)
fps = click.option(
    "--fps", type=click.FloatRange(1, MAX_SOURCE_FPS), help="The true frame rate, where the video's is wrong."
)
search = click.option(
    "--search", type=click.Choice(["auto", "ctc"]), default="auto", help="ctc leaves out a decoder network."
)
beam = click.option("--beam", type=int, help="The width of a decoder network's search.")
lm_weight = click.option(
    "--lm-weight", type=float, help="The weight of an engine's language model, 0.3 if unset."
)
backend = click.option("--backend", type=click.Choice(BACKENDS), default="auto")
force = click.option("--force", is_flag=True, help="Replace what is at --out.")
seed = click.option("--seed", type=click.IntRange(0, 2**31), default=0)
output_format = click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")


def _region(context: click.Context, option: click.Parameter, text: str | None) -> Region | None:
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError as error:
        raise click.BadParameter("give four whole numbers of pixels, such as 320,0,320,360.") from error
    return x, y, width, height


region = click.option(
    "--region", callback=_region, metavar="X,Y,W,H", help="The part of the picture to look in."
)


def reader(command: Callable[..., None]) -> Callable[..., None]:
    """The options that `ReaderOptions` holds."""
    searching = (search, beam, lm_weight)
    for option in reversed(
        (engine, prompt, phrases, grammar, free, reject, sensitivity, hotwords, *searching, backend)
    ):
        command = option(command)
    return command


@dataclass(frozen=True)
class ReaderOptions:
    engine: str | None
    prompt: Path | None
    backend: str
    phrases: Path | None
    grammar: Path | None
    free: bool
    reject: bool
    sensitivity: float
    hotwords: Path | None
    search: Search
    beam: int | None
    lm_weight: float | None

    def open(self) -> Recognizer:
        phrases = None if self.phrases is None else read_phrases(self.phrases)
        grammar = None if self.grammar is None else read_text(self.grammar, GrammarError)
        hotwords = None if self.hotwords is None else read_phrases(self.hotwords)
        try:
            reader = Recognizer(
                self.engine,
                self.prompt,
                backend=self.backend,
                phrases=phrases,
                grammar=grammar,
                free=self.free,
                reject=self.reject,
                sensitivity=self.sensitivity,
                hotwords=hotwords,
                search=self.search,
                beam=self.beam,
                lm_weight=self.lm_weight,
            )
            reader.check()
        except GrammarError as error:
            files = " and ".join(str(path) for path in (self.grammar, self.phrases, self.hotwords) if path)
            raise GrammarError(f"{files}: {error}" if files else str(error)) from error
        return reader
