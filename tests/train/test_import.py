import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from auto_avsr.seeded_checkpoint import state_dict
from helpers import cli
from small_models import small_checkpoint, subword_folder
from vsr_export.graph import write_graphs
from vsr_runtime.formats.prompt_file import fill_slots
from vsr_runtime.inference.backends.cpu import CpuSession
from vsr_runtime.inference.graphs import Graphs
from vsr_runtime.inference.kv_cache import KvCache
from vsr_sdk import BackboneError, LabelError
from vsr_train.backbones.auto_avsr import import_checkpoint
from vsr_train.backbones.backbone import load_backbone
from vsr_train.backbones.subword_files import read_subwords
from vsr_train.methods.recipe import Recipe

EXPECTED = np.load(Path(__file__).parents[1] / "support/auto_avsr/expected.npz")


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return subword_folder(tmp_path_factory.mktemp("import") / "tokenizer")


def imported(weights, tokenizer, folder, name="model.pth"):
    torch.save(weights, folder / name)
    return import_checkpoint(str(folder / name), tokenizer, folder / f"from-{name}")


def test_the_full_size_network_computes_what_auto_avsr_does_in_pytorch_and_as_an_engine(tmp_path):
    report = imported(state_dict(1, "old"), subword_folder(tmp_path / "tokenizer", 5049), tmp_path)
    assert (report.tensors, round(report.parameters / 1e6)) == (767, 250)
    network, text = load_backbone(tmp_path / "from-model.pth").network, EXPECTED["decoder_input"].ravel()[1:]
    result = network(network.view_of(torch.from_numpy(EXPECTED["crops"])[None]), torch.tensor([21]))
    written = result.decoder_context.logits(result.decoder_context.targets([text.tolist()])).log_softmax(-1)
    assert np.abs(result.encoded[0].numpy() - EXPECTED["encoder"]).max() < 1e-3
    assert np.abs(result.log_probs[0, :, :64].numpy() - EXPECTED["ctc_log_probs"]).max() < 1e-3
    assert np.abs(written[0, :, :64].numpy() - EXPECTED["decoder_log_probs"]).max() < 1e-3

    recipe = Recipe.parse("add")
    write_graphs(network, recipe, tmp_path)
    graphs = Graphs(
        "cpu", [CpuSession(tmp_path / name) for name in ("model.onnx", "decoder.onnx")], network.decoder_spec
    )
    encoding = graphs.encode(EXPECTED["crops"], fill_slots(recipe.slots(network), {}))
    cache = KvCache(encoding.text_model)
    rows = [cache.log_probs[0]]
    for token in text:
        cache.extend([0], [token])
        rows.append(cache.log_probs[0])
    assert np.abs(encoding.log_probs[:, :64] - EXPECTED["ctc_log_probs"]).max() < 1e-3
    assert np.abs(np.array(rows)[:, :64] - EXPECTED["decoder_log_probs"]).max() < 1e-3
    shutil.rmtree(tmp_path)


def test_both_layouts_and_a_training_runs_file_give_the_same_backbone(tokenizer, tmp_path):
    wrapped = {"state_dict": {f"model.{key}": one for key, one in small_checkpoint().items()}, "epoch": 3}
    files = {"new.pth": small_checkpoint(), "old.pth": small_checkpoint("old"), "run.ckpt": wrapped}
    reports = [imported(weights, tokenizer, tmp_path, name) for name, weights in files.items()]
    assert [report.layout for report in reports] == ["new", "old", "new"]
    assert len({report.backbone.fingerprint for report in reports}) == 1


def test_the_card_leaves_the_terms_to_the_user_and_holds_no_path(tokenizer, tmp_path):
    torch.save(small_checkpoint(), tmp_path / "vsr.pth")
    cli("import", tmp_path, "--tokenizer", tokenizer, "--out", tmp_path / "backbone")
    card = (tmp_path / "backbone/MODEL_CARD.md").read_text()
    assert "terms are yours to check" in card and "vsr.pth" in card and str(tmp_path) not in card


def test_a_repository_gives_its_one_checkpoint(tokenizer, tmp_path, monkeypatch):
    torch.save(small_checkpoint("old"), tmp_path / "model.pth")
    (tmp_path / "model.json").write_text(json.dumps([0, 70, {"rel_pos_type": "latest"}]))
    fetched, names = [], ["README.md", "model.json", "model.pth"]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository: names)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *at: fetched.append(at) or tmp_path / at[1]
    )
    assert import_checkpoint("someone/lips", tokenizer, tmp_path / "backbone").layout == "old"
    assert fetched == [("someone/lips", "model.json"), ("someone/lips", "model.pth")]
    names.append("other.pth")
    with pytest.raises(BackboneError, match=r"2 checkpoints. Name one, as in someone/lips/model.pth"):
        import_checkpoint("someone/lips", tokenizer, tmp_path / "again")
    with pytest.raises(BackboneError, match="no such file"):
        import_checkpoint("downloads/mistyped.pth", tokenizer, tmp_path / "again")


def without(prefix):
    return {key: weight for key, weight in small_checkpoint().items() if not key.startswith(prefix)}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (
            without("frontend.") | {"frontend.trunk.conv1.weight": torch.zeros(4, 1, 80)},
            "an audio checkpoint",
        ),
        (small_checkpoint() | {"aux_encoder.after_norm.bias": torch.zeros(4)}, "audio-visual"),
        ({"embed.weight": torch.zeros(3, 3)}, "not an Auto-AVSR checkpoint"),
        (
            small_checkpoint() | {"encoder.encoders.0.extra.weight": torch.zeros(1)},
            "extra.weight has no place",
        ),
        (small_checkpoint() | {"proj_encoder.gain": torch.zeros(1)}, "1 tensors are left over"),
        (without("encoder.after_norm"), "2 tensors are missing"),
        (without("decoder."), "lacks a part"),
        (small_checkpoint() | {"proj_encoder.bias": torch.zeros(3)}, "wrong shape"),
        (small_checkpoint() | {"proj_encoder.bias": torch.full((16,), torch.nan)}, "NaN"),
        (small_checkpoint(tokens=90), "60 tokens, and the checkpoint writes 90"),
        ([1, 2], "not a state dict"),
        ({"path": Path("x")}, "could run code"),
    ],
)
def test_a_checkpoint_of_another_kind_is_named(weights, message, tokenizer, tmp_path):
    with pytest.raises(BackboneError, match=message):
        imported(weights, tokenizer, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.pth"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (lambda whole: whole[: len(whole) // 2], "truncated"),
        (lambda whole: b"", "empty"),
        (lambda whole: b"<!DOCTYPE html><title>Virus scan warning</title>", "web page"),
        (lambda whole: b"notes", "not a PyTorch checkpoint"),
    ],
)
def test_a_bad_download_is_named(spoil, message, tokenizer, tmp_path):
    path = tmp_path / "model.pth"
    torch.save(small_checkpoint(), path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(BackboneError, match=message):
        import_checkpoint(str(path), tokenizer, tmp_path / "backbone")


def test_an_old_checkpoint_with_another_position_scheme_is_refused(tokenizer, tmp_path):
    (tmp_path / "model.json").write_text('[0, 70, {"adim": 16}]')
    with pytest.raises(BackboneError, match="earlier position scheme"):
        imported(small_checkpoint("old"), tokenizer, tmp_path)


def test_tokens_are_numbered_by_the_units_file_however_it_was_saved(tokenizer, tmp_path):
    clean, copy = read_subwords(tokenizer), Path(shutil.copytree(tokenizer, tmp_path / "copy"))
    lines = (copy / "pieces_units.txt").read_text(encoding="utf-8").splitlines()
    assert all(clean.tokens[int(line.split()[1])] == line.split()[0] for line in lines)
    saved = "\r\n\r\n".join(line.replace(" ", "\t") for line in reversed(lines))
    (copy / "pieces_units.txt").write_bytes(saved.encode("utf-8-sig"))
    assert read_subwords(copy).tokens == clean.tokens
    (copy / "pieces_units.txt").write_text("\n".join(lines[:9] + lines[10:]), encoding="utf-8")
    with pytest.raises(BackboneError, match="not numbered"):
        read_subwords(copy)


def test_sub_words_spell_any_word_back_or_name_what_they_lack(tokenizer):
    subwords = read_subwords(tokenizer)

    @given(st.text("abcqz'", min_size=1, max_size=9))
    def spells(word):
        tokens = subwords.encode_word(word)
        assert subwords.spell(tokens) == word
        assert [subwords.starts_word(token) for token in tokens] == [True] + [False] * (len(tokens) - 1)

    spells()
    assert subwords.encode_word("café") == subwords.encode_word("cafe")
    with pytest.raises(LabelError, match="'水' in 'a水'"):
        subwords.encode_word("a水")
