"""Seeded weights for the language model, and for a search that ends as one on trained weights does.

lm_expected.npz holds what the authors' code computes from these (commit 5e1405d of
github.com/mpc001/Visual_Speech_Recognition_for_Multiple_Languages): the full-size model's first 64
log-probabilities after each of `tokens`, and for each of ten `encoded_frames` the best text and its lead.
"""

import json

import numpy as np
import torch

from auto_avsr.seeded_checkpoint import seeded_tensor

SEARCH_TOKENS = 300


def lm_weights(tokens=5049, embedding=128, width=512, inner=2048, layers=16, seed=1):
    shapes = {"encoder.embed.0": [width, embedding], "encoder.embed.1": [width]}
    shapes |= {"encoder.after_norm": [width], "decoder": [tokens, width]}
    layer = {f"self_attn.linear_{part}": [width, width] for part in ("q", "k", "v", "out")}
    layer |= {"feed_forward.w_1": [inner, width], "feed_forward.w_2": [width, inner]}
    layer |= {"norm_mha": [width], "norm_ff": [width]}
    shapes |= {f"encoder.encoders.{n}.{name}": shape for n in range(layers) for name, shape in layer.items()}
    keys = {f"{name}.weight": shape for name, shape in shapes.items()}
    keys |= {f"{name}.bias": shape[:1] for name, shape in shapes.items()}
    keys["embed.weight"] = [tokens, embedding]
    weights = {key: seeded_tensor(key, shape, seed) for key, shape in keys.items()}
    weights["embed.weight"] *= embedding**0.5
    weights["decoder.weight"] *= 2
    return weights


def small_lm(folder, tokens=60, seed=1, **settings):
    """Its heads have another width than `small_checkpoint`'s."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(lm_weights(tokens, 8, 12, 20, 2, seed), folder / "model.pth")
    (folder / "model.json").write_text(json.dumps({"head": 3, "pos_enc": "none", **settings}))
    return folder / "model.pth"


def that_ends_its_texts(checkpoint, bias):
    """Plain noise never writes the end token. These are sharper, and end a text after several tokens."""
    weights = {key: weight.clone() for key, weight in checkpoint.items()}
    head = weights["decoder.output_layer.weight"]
    width = head.shape[1]
    angles = np.array([[1], [9]]) * 10_000.0 ** (-np.arange(0, width, 2) / width)
    early, late = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(2, -1)
    head *= 4
    head[-1] = torch.from_numpy(30 * (late - early) / np.linalg.norm(late - early) / width**0.25)
    weights["decoder.output_layer.bias"][-1] = bias
    weights["ctc.ctc_lo.weight"] *= 3
    weights["ctc.ctc_lo.bias"][0] = 10
    return weights


def encoded_frames(number, width):
    return torch.from_numpy(np.random.RandomState(number).standard_normal((24 + number, width))).float()
