"""CTC by its textbook definition, and log-probabilities to try the searches on."""

import numpy as np

from vsr_runtime.inference.encoding import Encoding
from vsr_runtime.text.tokenizer import Tokenizer

LETTERS = Tokenizer()


def log_softmax(logits):
    return (logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)).astype(np.float32)


def noise(frames, seed, tokens=None):
    return log_softmax(3 * np.random.default_rng(seed).normal(size=(frames, tokens or len(LETTERS))))


def spikes(pattern):
    """A dot is a blank, and a capital starts a word."""
    tokens = ["<blank>" if c == "." else f"▁{c.lower()}" if c.isupper() else c for c in pattern]
    return Encoding(log_softmax(10 * np.eye(len(LETTERS))[[LETTERS.tokens.index(token) for token in tokens]]))


def ctc_log_probs(log_probs, texts):
    """The forward algorithm of Graves et al. (2006), for each text. Token 0 is the blank."""
    return np.array([_forward(np.asarray(log_probs, np.float64), text) for text in texts])


def _forward(log_probs, text):
    states = np.zeros(2 * len(text) + 1, int)
    states[1::2] = text
    may_skip = np.flatnonzero(states[2:] != states[:-2]) + 2
    alpha = np.where(np.arange(len(states)) < 2, log_probs[0, states], -np.inf)
    for frame in log_probs[1:]:
        arriving = np.logaddexp(alpha, np.concatenate([[-np.inf], alpha[:-1]]))
        arriving[may_skip] = np.logaddexp(arriving[may_skip], alpha[may_skip - 2])
        alpha = arriving + frame[states]
    return np.logaddexp.reduce(alpha[-2:])
