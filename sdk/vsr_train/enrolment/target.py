"""What an enrolment starts from: a backbone, a method, and perhaps an earlier prompt."""

import os
from dataclasses import dataclass, field

import torch

from vsr_runtime.errors import PromptError, TrainingError
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.formats.manifest import Slot, built_in_confidence, find_engine, read_manifest
from vsr_runtime.formats.prompt_file import Prompt, load_prompt
from vsr_runtime.inference.engine import built_in_for
from vsr_train.backbones.backbone import Backbone, load_backbone, load_backbone_of
from vsr_train.methods.adaptation import Values
from vsr_train.methods.recipe import Recipe, default_recipe, default_recipes

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Target:
    backbone: Backbone
    recipe: Recipe
    earlier: Prompt | None = None
    confidence: Calibrations = field(default_factory=dict)
    """The engine's, where it is known."""

    @property
    def earlier_values(self) -> Values | None:
        return values_of(self.earlier) or None if self.earlier else None


def values_of(prompt: Prompt) -> Values:
    return {name: torch.tensor(tensor).float() for name, tensor in prompt.tensors.items()}


def find_target(
    backbone: PathLike | None = None,
    engine: PathLike | None = None,
    method: str | None = None,
    resume: PathLike | None = None,
) -> Target:
    """With an engine, the prompt is sure to fit its slots."""
    earlier = None if resume is None else load_prompt(resume)
    source = (
        load_backbone(backbone or built_in_for(earlier))
        if engine is None
        else load_backbone_of(engine, backbone)
    )
    recipe = default_recipe(source.network) if method is None else Recipe.parse(method)
    if earlier is not None and earlier.tensors:
        if method is not None and recipe.slots(source.network) != _recipe_of(earlier).slots(source.network):
            raise TrainingError(
                f"{resume}: the prompt uses {earlier.header.method}, and cannot change to {recipe}. "
                "Drop --method, or enrol anew."
            )
        recipe = _recipe_of(earlier)
    if earlier is not None:
        _check_earlier(earlier, source, recipe)
    wanted, confidence = recipe.slots(source.network), built_in_confidence(source.config.backbone)
    if engine is not None:
        manifest = read_manifest(find_engine(engine))
        confidence = manifest.confidence
        if not manifest.slots:
            raise TrainingError(f"{engine}: the engine has no slots. Export it without `--method none`.")
        if not _fits(wanted, manifest.slots):
            if method is not None or earlier is not None:
                raise TrainingError(
                    f"{engine}: the engine has slots for {manifest.method} only. "
                    f"Enrol with that, or export with `--method {recipe}`."
                )
            fitting = (
                one
                for one in default_recipes(source.network)
                if _fits(one.slots(source.network), manifest.slots)
            )
            recipe = next(fitting, Recipe.parse(manifest.method))
    return Target(source, recipe, earlier, confidence)


def _recipe_of(prompt: Prompt) -> Recipe:
    try:
        return Recipe.parse(prompt.header.method)
    except TrainingError as error:
        raise PromptError(f"{prompt.source}: {error}") from error


def _check_earlier(prompt: Prompt, backbone: Backbone, recipe: Recipe) -> None:
    made_for = prompt.header.backbone
    if made_for.fingerprint != backbone.config.backbone.fingerprint:
        raise PromptError(
            f"{prompt.source}: the prompt was made for the backbone {made_for}, not for "
            f"{backbone.config.backbone}. Name its folder with --backbone."
        )
    shapes = {name: tensor.shape for name, tensor in prompt.tensors.items()}
    if shapes and shapes != {slot.name: slot.shape for slot in recipe.slots(backbone.network)}:
        raise PromptError(f"{prompt.source}: its tensors are not those of {recipe}. Enrol anew.")


def _fits(wanted: list[Slot], slots: tuple[Slot, ...]) -> bool:
    by_name = {slot.name: slot for slot in slots}
    return all(slot.name in by_name and by_name[slot.name].holds(slot.shape) for slot in wanted)
