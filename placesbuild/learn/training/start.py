"""The model that a recipe starts from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from placesbuild.errors import UsageError
from placesbuild.learn.model_identity import weights_file
from placesbuild.learn.models import Model, load_model, load_timm_model
from placesbuild.learn.networks import CAFFENET, Stack, build_network, is_network, usual_size
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.learn.recipes import Recipe


def starting_model(recipe: Recipe, classes: Sequence[str], seed: int) -> Model:
    """With a new classifier, and no gradients for the frozen part."""
    torch.manual_seed(seed)
    model = _pretrained(recipe, len(classes)) if recipe.pretrained else _fresh(recipe, len(classes))
    preprocessing = replace(model.preprocessing, crop=recipe.crop, squash=recipe.squash)
    try:
        with torch.no_grad():
            model.network.eval()(torch.zeros(1, len(preprocessing.mean), preprocessing.size, preprocessing.size))
    except (RuntimeError, AssertionError) as error:
        raise UsageError(
            f"{recipe.model} cannot take images of {preprocessing.size} pixels ({error}); change --size."
        ) from None
    return replace(model, preprocessing=preprocessing, classes=tuple(classes), mirror=recipe.augmentation.mirror)


def head_parameters(network: Any) -> list[nn.Parameter]:
    """A distilled transformer has two classifiers."""
    heads = network.get_classifier()
    return list(nn.ModuleList(heads if isinstance(heads, tuple) else [heads]).parameters())


def _fresh(recipe: Recipe, classes: int) -> Model:
    if not is_network(recipe.model) and weights_file(recipe.model):
        raise UsageError(f"This recipe starts from random weights; to start from {recipe.model}, use `finetune`.")
    size = recipe.size or usual_size(recipe.model)
    preprocessing = Preprocessing(size, mean=(0.449,), std=(0.226,)) if recipe.grey else Preprocessing(size)
    if recipe.model == CAFFENET:
        preprocessing = replace(preprocessing, std=(1 / 255,) * len(preprocessing.std))
    network = build_network(recipe.model, size, len(preprocessing.mean), classes)
    return Model(recipe.model, network, preprocessing, architecture=recipe.model)


def _pretrained(recipe: Recipe, classes: int) -> Model:
    model = load_model(recipe.model) if weights_file(recipe.model) else load_timm_model(recipe.model, recipe.size)
    network: Any = model.network
    network.reset_classifier(classes)
    blocks = _blocks(network)
    for block in blocks[: round(recipe.frozen * len(blocks))]:
        for parameter in block:
            parameter.requires_grad_(False)
    for parameter in head_parameters(network):
        # A random classifier would send noise into the pretrained layers.
        nn.init.zeros_(parameter).requires_grad_(True)
    return replace(model, preprocessing=replace(model.preprocessing, size=recipe.size or model.preprocessing.size))


def _blocks(network: Any) -> list[list[nn.Parameter]]:
    """The parameters by block, from the input up."""
    if isinstance(network, Stack):
        return [own for layer in network.modules() if (own := list(layer.parameters(recurse=False)))]
    from timm.models import group_parameters

    groups = group_parameters(network, network.group_matcher(coarse=False), return_values=True)
    return [groups[number] for number in sorted(groups)]
