"""Loading a MODEL argument, and saving weights so that they can be one."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from placesbuild import manifests
from placesbuild.errors import PlacesbuildError, refuse_newer
from placesbuild.files import plain, replacing
from placesbuild.learn.model_identity import weights_file
from placesbuild.learn.networks import WIDE_RESNET, build_network, usual_size
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.learn.published import read_checkpoint, recognise
from placesbuild.learn.runs import FORMAT_VERSION, is_run, read_record
from placesbuild.tables import read_rows

_METADATA_KEY = "placesbuild"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    name: str
    network: torch.nn.Module
    """With timm's `forward_features` and `forward_head`."""
    preprocessing: Preprocessing
    classes: tuple[str, ...] = ()
    """Empty where they are not known."""
    architecture: str = ""
    """The name that builds the network."""
    mirror: bool = True
    """Whether it learned that a mirror image has the same label."""


class Normalise(torch.nn.Module):
    """From pixels of 0 to 255 to what the network was trained on."""

    scale: torch.Tensor
    shift: torch.Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        mean, std = (torch.tensor(values).view(1, -1, 1, 1) for values in (preprocessing.mean, preprocessing.std))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # Repeated along a row, the constants lie as the pixels do. Three channels alone are too few to vectorise.
        shift, scale = (
            values.expand(-1, -1, 1, pixels.shape[3]).contiguous(memory_format=torch.channels_last)
            for values in (self.shift, self.scale)
        )
        return torch.addcmul(shift, pixels, scale)


class LastHiddenLayer(torch.nn.Module):
    """From pixels to what the model's classifier sees."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.normalise = Normalise(model.preprocessing)
        self.network = model.network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        maps = self.network.forward_features(self.normalise(pixels))  # type: ignore[operator]
        return self.network.forward_head(maps, pre_logits=True)  # type: ignore[operator,no-any-return]


def load_model(name: Path | str) -> Model:
    """A pretrained timm model, a run folder or a weights file, on the CPU and ready to infer."""
    file = weights_file(name)
    if file is None:
        return load_timm_model(str(name))
    if is_run(Path(name)) and not read_record(Path(name)).finished:
        log.warning("The run %s is unfinished; these are its best weights so far.", name)
    state, description = read_tensors(file) if file.suffix == ".safetensors" else ({}, None)
    model = _own_model(file, state, description) if description else _published_model(file, state)
    return replace(model, name=Path(name).resolve().name)


def load_timm_model(name: str, size: int | None = None) -> Model:
    size = size or usual_size(name)
    network = build_network(name, size, 3, None, pretrained=True)
    known = network.pretrained_cfg
    preprocessing = Preprocessing(size, known["crop_pct"], False, known["mean"], known["std"])
    return Model(name, network.eval(), preprocessing, _imagenet_classes(network), name)


def save_weights(file: Path, model: Model, state: Mapping[str, torch.Tensor]) -> None:
    """The file describes its model in full, so it works without its run."""
    description = {key: getattr(model, key) for key in ("architecture", "preprocessing", "classes", "mirror")}
    write_tensors(file, state, description)


def write_tensors(file: Path, tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any]) -> None:
    metadata = {_METADATA_KEY: json.dumps({"version": FORMAT_VERSION, **plain(description)})}
    with replacing(file) as draft:
        draft.write_bytes(save({key: tensor.cpu().contiguous() for key, tensor in tensors.items()}, metadata))


def read_tensors(file: Path) -> tuple[dict[str, torch.Tensor], Any]:
    """The tensors, and their description if we wrote the file."""
    try:
        with safe_open(file, "pt") as stored:
            description = json.loads((stored.metadata() or {}).get(_METADATA_KEY, "null"))
            if description:
                refuse_newer(file, description["version"], FORMAT_VERSION)
            return {key: stored.get_tensor(key).clone() for key in stored.keys()}, description  # noqa: SIM118
    except SafetensorError as error:
        raise PlacesbuildError(f"{file} is damaged ({error}).") from None


def _own_model(file: Path, state: dict[str, torch.Tensor], description: Any) -> Model:
    values = description["preprocessing"]
    preprocessing = Preprocessing(**values | {key: tuple(values[key]) for key in ("mean", "std")})
    architecture, classes = description["architecture"], tuple(description["classes"])
    network = _filled(file, architecture, preprocessing, len(classes), state)
    return Model(file.name, network, preprocessing, classes, architecture, description["mirror"])


def _published_model(file: Path, state: dict[str, torch.Tensor]) -> Model:
    architecture, outputs, state = recognise(file, *((state, "") if state else read_checkpoint(file)))
    preprocessing = Preprocessing(224, 1.0 if architecture == WIDE_RESNET else 224 / 256, squash=True)
    places = tuple(row.cells[0] for row in read_rows(manifests.ROOT / "categories" / "places365.txt"))
    network = _filled(file, architecture, preprocessing, outputs, state)
    return Model(file.name, network, preprocessing, places if outputs == len(places) else (), architecture)


def _filled(
    file: Path, architecture: str, preprocessing: Preprocessing, outputs: int, state: dict[str, torch.Tensor]
) -> torch.nn.Module:
    network: torch.nn.Module = build_network(architecture, preprocessing.size, len(preprocessing.mean), outputs)
    try:
        network.load_state_dict(state)
    except RuntimeError:
        raise PlacesbuildError(f"The tensors in {file} do not fit {architecture}.") from None
    return network.eval()


def _imagenet_classes(network: Any) -> tuple[str, ...]:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if not (subset := infer_imagenet_subset(network)):
        return ()
    return tuple(text.split(",")[0] for text in ImageNetInfo(subset).label_descriptions())
