"""ImageNet weights for the cut ResNets."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import nn

from shapeseg.chest.backbone import CutResNet
from shapeseg.errors import ShapeSegError

HUB_MODEL = "timm/resnet18.a1_in1k"


def load_imagenet(network: nn.Module, path: Path | None) -> None:
    """Into each of the network's backbones, from a ResNet18 safetensors file or else from the Hugging Face hub."""
    backbones = [module for module in network.modules() if isinstance(module, CutResNet)]
    if not backbones:
        return
    if path is None:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(HUB_MODEL, "model.safetensors"))
    try:
        weights = load(path.read_bytes())
        grey = weights["conv1.weight"].sum(dim=1, keepdim=True)
        for backbone in backbones:
            channels = backbone.conv1.in_channels
            weights["conv1.weight"] = grey.repeat(1, channels, 1, 1) / channels
            backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise ShapeSegError(f"'{path.name}' does not hold ResNet18's weights.") from error
