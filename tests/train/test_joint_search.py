from functools import reduce
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctc_reference import ctc_log_probs, noise
from random_grammars import RULES
from small_networks import SMALL, random_network
from vsr_runtime.decoding import joint_search as search
from vsr_runtime.decoding.prefix import Prefix, SearchSpace
from vsr_runtime.decoding.token_graph import TokenGraph
from vsr_runtime.inference.kv_cache import KvCache
from vsr_runtime.text.grammar import Grammar
from vsr_runtime.text.ngram_lm import count_sequences
from vsr_runtime.text.tokenizer import Tokenizer
from vsr_train.training.losses import text_losses

TOKENS = Tokenizer(["<blank>", "a", "b", "▁a", "▁b", "<eos>"])
NETWORK = random_network(SMALL["conformer"], len(TOKENS))
FUSED = random_network(SMALL["conformer"], len(TOKENS), with_lm=True)


@given(st.lists(st.lists(st.integers(1, 3), max_size=5), min_size=1, max_size=3), st.integers(1, 8))
def test_the_training_loss_is_ctc_as_the_searches_compute_it(texts, frames):
    log_probs, lengths = noise(frames, frames), torch.full((len(texts),), frames)
    losses = text_losses("ctc", torch.from_numpy(log_probs).expand(len(texts), -1, -1), lengths, texts)
    assert -losses.numpy() == pytest.approx(ctc_log_probs(log_probs, texts), abs=1e-3)


def seen(frames, seed, network=NETWORK):
    crops = torch.randint(256, (1, frames, 96, 96), generator=torch.manual_seed(seed))
    result = network(network.view_of(crops), torch.tensor([frames]))
    return (4 * result.logits).log_softmax(-1)[0], result.decoder_context


def exact_scores(log_probs, decoder_context, texts):
    written = np.array([-float(decoder_context.losses([text])) for text in texts])
    scores = 0.9 * written + 0.1 * ctc_log_probs(log_probs, texts)
    return {tuple(text): score for text, score in zip(texts, scores, strict=True) if np.isfinite(score)}


@settings(max_examples=30)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5)), min_size=1, max_size=4), max_size=6)
)
def test_texts_that_share_a_cache_score_as_each_would_alone(steps):
    decoder_context = seen(5, 0)[1]
    cache, texts = KvCache(decoder_context.text_model()), [[]]
    for step in steps:
        parents, tokens = [parent % len(texts) for parent, _ in step], [token for _, token in step]
        texts = [[*texts[parent], token] for parent, token in zip(parents, tokens, strict=True)]
        cache.extend(parents, tokens)
    alone = [decoder_context.logits(decoder_context.targets([text]))[0, -1].log_softmax(0) for text in texts]
    assert cache.log_probs == pytest.approx(torch.stack(alone).numpy(), abs=1e-4)


@settings(max_examples=40)
@given(RULES, st.integers(1, 10), st.integers(0, 1000))
def test_a_wide_search_finds_a_grammars_best_sentence_with_its_exact_score(rule, frames, seed):
    (log_probs, decoder_context), space = (
        seen(frames, seed),
        SearchSpace(TOKENS, TokenGraph(Grammar(rule[0]), TOKENS)),
    )
    exact = exact_scores(log_probs, decoder_context, [TOKENS.encode(words) for words in rule[1]])
    found = search.joint_search(decoder_context.text_model(), log_probs.numpy(), space, 100, frames)
    assert [one.tokens for one in found[:1]] == sorted(exact, key=exact.get)[-1:]
    assert [one.log_prob for one in found] == pytest.approx([exact[one.tokens] for one in found], abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_free_search_ranks_every_text_exactly_and_writes_no_blank(seed, monkeypatch):
    monkeypatch.setattr(search, "_MARGIN", np.inf)
    log_probs, decoder_context = seen(3, seed)
    texts = [list(text) for size in range(4) for text in product(range(1, 5), repeat=size)]
    found = search.joint_search(decoder_context.text_model(), log_probs.numpy(), SearchSpace(TOKENS), 100, 3)
    exact = exact_scores(log_probs, decoder_context, texts)
    assert {one.tokens: one.log_prob for one in found} == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    ("grammar", "said", "hotwords"),
    [(None, [], []), (None, [], [("ab",)]), (None, [("b", "a")] * 5, []), ("(a|b) [a|ab]", [("b", "a")], [])],
)
def test_a_fused_search_ranks_exactly_and_keeps_the_total_probability(grammar, said, hotwords, monkeypatch):
    monkeypatch.setattr(search, "_MARGIN", np.inf)
    log_probs, decoder_context = seen(3, 0, FUSED)
    graph = grammar and TokenGraph(Grammar(grammar), TOKENS)
    space = SearchSpace(TOKENS, graph).with_lm(count_sequences(said), hotwords)
    found = search.joint_search(decoder_context.text_model(), log_probs.numpy(), space, 100, 3)
    plain = search.joint_search(decoder_context.text_model(), log_probs.numpy(), space, 100, 3, lm_weight=0)
    exact = exact_scores(log_probs, decoder_context, [list(one.tokens) for one in plain])
    bonus = {text: reduce(Prefix.then, text, space.root()).final_bonus for text in exact}
    assert any(bonus.values()) == bool(said or hotwords)
    assert [one.log_prob for one in plain] == pytest.approx(
        [exact[one.tokens] + 0.5 * bonus[one.tokens] for one in plain], abs=1e-3
    )

    def prior(text):
        return float(FUSED.external_lm.log_probs([5, *text])[range(len(text) + 1), [*text, 5]].sum())

    unfused = np.array([exact[one.tokens] + 0.8 * bonus[one.tokens] for one in found])
    fused = unfused + [0.3 * prior(one.tokens) for one in found]
    fused += np.logaddexp.reduce(unfused) - np.logaddexp.reduce(fused)
    assert len(found) == len(plain) and [one.log_prob for one in found] == pytest.approx(fused, abs=1e-3)
