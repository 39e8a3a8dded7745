"""Calibration on each folder and on all together, with a reliability plot of the latter."""

import argparse
from pathlib import Path

from vsr_runtime.evaluation.folder import evaluate
from vsr_runtime.evaluation.reliability import reliabilities
from vsr_sdk import Recognizer
from vsr_sdk.cli.evaluation_plot import plot_evaluation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+")
parser.add_argument("--plot", type=Path, required=True)
arguments = parser.parse_args()

runs = [evaluate({"base": Recognizer()}, folder) for folder in arguments.folders]
results = [result for run in runs for result in run.transcripts["base"]]
together = reliabilities(results, [clip.words for run in runs for clip in run.clips])
for folder, run in zip(arguments.folders, runs, strict=True):
    print(f"{folder}: WER {run.scores['base'].wer}, {run.rejected('base')} rejected")
    print(*(f"  {level}: {one}" for level, one in run.reliability("base").items()), sep="\n")
print("together", *(f"  {level}: {one}" for level, one in together.items()), sep="\n")
arguments.plot.write_text(plot_evaluation({"all": together}, {}))
