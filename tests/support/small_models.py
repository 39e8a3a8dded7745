"""Stand-ins, made on the spot, for what users bring: a checkpoint, its tokenizer and a language model."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
from tokenizers import ByteLevelBPETokenizer

from auto_avsr.seeded_checkpoint import old_name, seeded_tensor
from helpers import GRID_GRAMMAR
from vsr_runtime.text.grammar import Grammar

_SENTENCES = [" ".join(Grammar(GRID_GRAMMAR).sample(np.random.default_rng(seed))) for seed in range(300)]
_SENTENCES += ["the quick brown fox jumps over a lazy dog's wall"] * 20
_NARROWER = {64: 4, 128: 6, 256: 8, 512: 10, 768: 16, 1536: 32, 3072: 24}


def subword_folder(folder, tokens=60):
    """In Auto-AVSR's layout: upper case, and numbered by a units file in another order than the model's."""
    model, fillers = io.BytesIO(), [f"§{number}X" for number in range(tokens - 60)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(sentence.upper() for sentence in _SENTENCES),
        model_writer=model,
        vocab_size=tokens,
        character_coverage=1.0,
        user_defined_symbols=fillers,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    units = ["<unk>", *sorted(processor.id_to_piece(index) for index in range(3, tokens))]
    folder.mkdir(parents=True)
    (folder / "pieces.model").write_bytes(model.getvalue())
    lines = (f"{unit} {number}\n" for number, unit in enumerate(units, start=1))
    (folder / "pieces_units.txt").write_text("".join(lines), encoding="utf-8")
    return folder


def small_checkpoint(layout="new", tokens=60):
    """Auto-AVSR's keys, with one narrow layer in each stack."""
    shapes = json.loads((Path(__file__).parent / "auto_avsr/shapes.json").read_text())
    sizes, weights = _NARROWER | {5049: tokens}, {}
    for key, shape in shapes.items():
        if not re.search(r"coders\.[1-9]", key):
            shape = [2, 8] if "pos_bias" in key else [sizes.get(size, size) for size in shape]
            weights[old_name(key) if layout == "old" else key] = seeded_tensor(key, shape, 1)
    return weights


def language_model_folder(folder, family="llama"):
    pytest.importorskip("transformers", reason="the llm extra needs Python 3.11")
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(_SENTENCES, vocab_size=320, special_tokens=["<s>"], show_progress=False)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
    sizes |= {"num_key_value_heads": 1, "intermediate_size": 24} if family == "llama" else {}
    config = AutoConfig.for_model(family, vocab_size=320, bos_token_id=0, eos_token_id=0, **sizes)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
