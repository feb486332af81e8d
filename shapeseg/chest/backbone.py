"""ResNet18's first stages, with its own parameter names so that ImageNet weights load."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STAGE_CHANNELS = (64, 128, 256)


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


def standardise(views: Tensor) -> Tensor:
    """Two channels that don't depend on exposure: the whole view's contrast, and the local contrast."""
    deviation, mean = torch.std_mean(views, dim=(2, 3), keepdim=True)
    overall = (views - mean) / (deviation + 1e-4)
    detail = overall - _blur(overall)
    local = detail / (_blur(detail.abs()) + 0.03)
    return torch.cat([overall, local / 2], dim=1).clamp(-4, 4).contiguous(memory_format=torch.channels_last)


def _blur(views: Tensor) -> Tensor:
    coarse = functional.avg_pool2d(functional.avg_pool2d(views, 8), 3, 1, 1, count_include_pad=False)
    return functional.interpolate(coarse, scale_factor=8, mode="bilinear")


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, dilation, dilation, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if (inputs, 1) != (outputs, stride):
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (change + self.downsample(features)).relu_()


class CutResNet(nn.Module):
    """`blocks` gives the number kept of each stage. A `dilated` third stage stays at stride 8."""

    def __init__(self, channels: int, blocks: tuple[int, ...], *, dilated: bool = False) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self._stage_names = [f"layer{stage + 1}" for stage in range(len(blocks))]
        for stage, count in enumerate(blocks):
            inputs, outputs = STAGE_CHANNELS[max(stage - 1, 0)], STAGE_CHANNELS[stage]
            dilation = 2 if dilated and stage == 2 else 1
            first = ResidualBlock(inputs, outputs, 2 if stage and dilation == 1 else 1, dilation)
            rest = [ResidualBlock(outputs, outputs, 1, dilation) for _ in range(count - 1)]
            self.add_module(self._stage_names[stage], nn.Sequential(first, *rest))

    def forward(self, views: Tensor) -> list[Tensor]:
        """The stem's features, at stride 2, and then each stage's."""
        levels = [self.bn1(self.conv1(views)).relu_()]
        features = functional.max_pool2d(levels[0], 3, 2, 1)
        for name in self._stage_names:
            features = self.get_submodule(name)(features)
            levels.append(features)
        return levels
