"""Time, memory and pairwise F1 of the clustering of speakers, on made-up embeddings."""

import argparse
import resource
import time

import numpy as np

from vsr_runtime.arrays import Floats
from vsr_train.preparation.clustering import THRESHOLD, Groups, cluster


def pairwise_scores(truth: np.ndarray, found: np.ndarray) -> tuple[float, float, float]:
    """Precision, recall and F1 of "these two clips show one person"."""

    def pairs(*labels: np.ndarray) -> int:
        counts = np.unique(np.stack(labels), axis=1, return_counts=True)[1]
        return int((counts * (counts - 1)).sum())

    precision, recall = pairs(truth, found) / pairs(found), pairs(truth, found) / pairs(truth)
    return precision, recall, 2 * precision * recall / (precision + recall)


def made_up(count: int) -> tuple[Floats, np.ndarray]:
    """People of very unequal shares, 50 clips each on average, filmed in up to five sittings.

    Clips lie about 0.15 apart within a sitting, 0.32 between sittings, and 0.8 between people.
    """
    rng, people = np.random.default_rng(0), count // 50

    def scatter(rows: int, distance: float) -> Floats:
        points = rng.standard_normal((rows, 128), np.float32)
        points *= distance / 16
        return points

    shares = rng.lognormal(0, 1, people)
    truth = rng.choice(people, count, p=shares / shares.sum())
    sittings = np.repeat(scatter(people, 0.73), 5, axis=0) + scatter(5 * people, 0.28)
    embeddings = scatter(count, 0.15)
    embeddings += sittings[5 * truth + rng.integers(5, size=count)]
    return embeddings, truth


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=int)
    embeddings, truth = made_up(parser.parse_args().clips)
    start = time.process_time()
    found = cluster(
        Groups.of_clips(embeddings, np.full(len(truth), 0.1**2, np.float32)),
        np.full(len(truth), -1),
        THRESHOLD,
    )
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{len(truth)} clips of {len(set(truth))} people: {found.max() + 1} found, ", end="")
    print(f"F1 {pairwise_scores(truth, found)[2]:.4f}, {seconds:.1f} processor seconds, peak {peak} MB")
