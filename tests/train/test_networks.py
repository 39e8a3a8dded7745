import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from small_networks import SMALL, random_network
from vsr_sdk import TrainingError
from vsr_train.methods.padding import Padding, ring_picture
from vsr_train.methods.recipe import EVERY_VISION_METHOD, METHODS, Recipe, default_recipe
from vsr_train.networks.conv import FrameConv
from vsr_train.networks.lip_reader import LipReader
from vsr_train.recipes.presets import PRESETS


def outline(preset, tokens):
    with torch.device("meta"):
        return LipReader(PRESETS[preset].network, tokens)


def size(method, network):
    return sum(slot.size for slot in Recipe.parse(method).slots(network))


def random_views(network, frames):
    return network.view_of(torch.randint(256, (1, frames, *network.config.crop.shape)))


@pytest.mark.parametrize(
    ("preset", "tokens", "millions", "add", "pad", "cat"),
    [("grid", 52, 3.58, 24_576, 15_536, 1280), ("lrw", 500, 34.56, 12_544, 153_188, 2560)],
)
def test_the_papers_networks_have_the_sizes_of_table_iv(preset, tokens, millions, add, pad, cat):
    network = outline(preset, tokens)
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.015)
    assert [size(method, network) for method in ("add", "pad", "cat")] == [add, pad, cat]


def test_the_second_papers_recipe_has_its_size_on_auto_avsr():
    network = outline("conformer", 5049)
    assert [size(method, network) for method in ("pad", "yeo")] == [108_356, 108_356 + 563_712]


def test_adapters_have_the_size_of_table_x():
    assert size("adapter-att", outline("lrw", 500)) * 20 / 34.56e6 == pytest.approx(0.0303, abs=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_networks_default_method_fits_500_kb(preset):
    network = outline(preset, 54)
    assert 2 * size(str(default_recipe(network)), network) < 450_000


def test_the_padding_depth_and_the_concatenation_length_are_settings():
    network = outline("lrw", 500)
    assert [len(Recipe.parse(method).slots(network)) for method in ("pad:5", "pad:11", "pad")] == [5, 11, 17]
    assert size("cat:3", network) == 3 * 512
    with pytest.raises(TrainingError, match="has 17 padded layers"):
        size("pad:18", network)


@pytest.mark.parametrize("frames", [1, 3])
def test_a_padding_prompt_is_a_ring_in_place_of_the_zeros(frames):
    torch.manual_seed(0)
    site = FrameConv("x", (2, 6, 8), 4, kernel=5, stride=2, frames=frames)
    maps, ring = torch.randn(7, 2, 6, 8), torch.randn(2, 10 * 12 - 6 * 8)
    ringed = F.pad(maps, (2, 2, 2, 2)) + ring_picture(site, ring)
    kernel = site.weight.unflatten(1, (frames, 2)).transpose(1, 2)
    literal = F.conv3d(ringed.transpose(0, 1), kernel, stride=(1, 2, 2), padding=(frames // 2, 0, 0))
    result = site.run(maps, torch.ones(1, 7), Padding({"pad.x": ring}), torch.nn.Identity())
    assert torch.allclose(result, literal.transpose(0, 1), atol=1e-5)


@pytest.mark.parametrize("family", SMALL)
def test_padding_and_batching_change_no_result(family):
    network, recipe = random_network(SMALL[family]), Recipe.parse(EVERY_VISION_METHOD)
    values = {slot.name: 0.1 * torch.randn(slot.shape) for slot in recipe.slots(network)}
    short, long = random_views(network, 6), random_views(network, 30)
    alone = recipe.run(network, values, short, torch.tensor([6])).log_probs
    batch = torch.cat([torch.cat([short, long[:, 6:]], dim=1), long])
    together = recipe.run(network, values, batch, torch.tensor([6, 30])).log_probs
    assert torch.allclose(together[:1, :6], alone, atol=1e-4)


@pytest.mark.parametrize("family", SMALL)
def test_the_addition_prompt_is_the_same_in_tuning_as_in_use(family):
    network, recipe = random_network(SMALL[family]), Recipe.parse("add+pad:1")
    picture, ring = (torch.randn(slot.shape) for slot in recipe.slots(network))
    views, name = random_views(network, 8), recipe.slots(network)[1].name
    used, tuned = (
        recipe.run(network, {"add.frame": one, name: ring}, views, torch.tensor([6])).log_probs[:, :6]
        for one in (picture, picture.clone().requires_grad_())
    )
    assert torch.allclose(used, tuned, atol=1e-5) and tuned.requires_grad


def test_only_methods_with_a_hook_in_the_front_end_are_said_to_change_it():
    changing = {name for name, method in METHODS.items() if method.changes_front_end()}
    assert changing == {"add", "pad", "lora-conv", "lora-block"}


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"cat", "llm-prompt", "llm-lora"}))
def test_a_method_starts_as_the_base_model_and_can_learn(method):
    network, recipe = random_network(SMALL["tiny"]), Recipe.parse(method)
    values = {name: v.requires_grad_() for name, v in recipe.initial(network, torch.Generator()).items()}
    views, lengths = random_views(network, 8), torch.tensor([8])
    log_probs = recipe.run(network, values, views, lengths).log_probs
    assert torch.allclose(log_probs, network(views, lengths).log_probs, atol=1e-6)
    log_probs[..., 3].sum().backward()
    assert all(value.grad.any() for name, value in values.items() if name.endswith((".b", ".up", "frame")))
    assert any(value.grad.any() for value in values.values())


@given(
    st.dictionaries(
        st.sampled_from(sorted(set(METHODS) - {"lora-block"})), st.none() | st.integers(1, 3), min_size=1
    )
)
def test_a_recipe_survives_being_written_down(sizes):
    parts = [f"{n}:{size}" if size and METHODS[n].setting else n.upper() for n, size in sizes.items()]
    recipe = Recipe.parse(" + ".join(parts))
    assert {method.name for method, _ in recipe.parts} == set(sizes)
    assert Recipe.parse(str(recipe)) == recipe


@pytest.mark.parametrize(
    "text", ["", "add+", "lara", "add:3", "lora:0", "cat:999", "lora:2+lora-att:4", "pad:x", "yeo+lora"]
)
def test_a_bad_recipe_is_refused(text):
    with pytest.raises(TrainingError):
        Recipe.parse(text)
