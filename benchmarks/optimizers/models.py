"""Image classifiers. Each is ``Sequential(features, head)``, on inputs of shape (n, C, H, W)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

type NormFactory = Callable[[int], nn.Module]


def create_cnn(image_size: int, channels: int, class_count: int) -> nn.Sequential:
    """Return the two-convolution network of the Δ-SGD experiments: 21,840 weights on MNIST."""
    features = nn.Sequential(
        *(nn.Conv2d(channels, 10, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(10, 20, 5), nn.MaxPool2d(2), nn.Dropout2d(), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(20 * (image_size // 4 - 3) ** 2, 50), nn.ReLU()),
    )
    return nn.Sequential(features, nn.Sequential(nn.Dropout(), nn.Linear(50, class_count)))


def _create_convolution(
    channels: int, width: int, kernel_size: int, stride: int, create_norm: NormFactory
) -> list[nn.Module]:
    convolution = nn.Conv2d(channels, width, kernel_size, stride, kernel_size // 2, bias=False)
    return [convolution, create_norm(width)]


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions, or the 1×1, 3×3, 1×1 bottleneck, plus a shortcut."""

    def __init__(
        self, channels: int, width: int, stride: int, bottleneck: bool, create_norm: NormFactory
    ) -> None:
        super().__init__()
        self.output_channels = 4 * width if bottleneck else width
        shapes = [(channels, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            shapes = [(channels, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        layers = []
        for shape in shapes:
            layers += [*_create_convolution(*shape, create_norm), nn.ReLU(inplace=True)]
        self.residual, self.shortcut = nn.Sequential(*layers[:-1]), nn.Sequential()
        if (stride, channels) != (1, self.output_channels):
            self.shortcut.extend(
                _create_convolution(channels, self.output_channels, 1, stride, create_norm)
            )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return (self.residual(inputs) + self.shortcut(inputs)).relu_()


def create_resnet(
    channels: int, class_count: int, width: int = 64, *, depth: int, cifar_form: bool
) -> nn.Sequential:
    """Return ResNet-18 or ResNet-50, whose first stage has ``width`` channels.

    The CIFAR form, which Δ-SGD's authors use, has a 3×3 stem, no pooling and batch normalization.
    The ImageNet form has torchvision's 7×7 stem, pooling and initialization, and group
    normalization with two groups, as is common in federated learning.
    """
    # PyTorch 2.16 corrupts memory on AVX2 in a narrower strided channels-last 1×1 convolution.
    if width < 8:
        raise ValueError(f"width must be at least 8, got {width}")
    create_norm = nn.BatchNorm2d if cifar_form else partial(nn.GroupNorm, 2)
    kernel_size, stride = (3, 1) if cifar_form else (7, 2)
    stem = [*_create_convolution(channels, width, kernel_size, stride, create_norm), nn.ReLU()]
    if not cifar_form:
        stem.append(nn.MaxPool2d(3, 2, 1))
    blocks, channels = nn.Sequential(), width
    for stage, block_count in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
        for index in range(block_count):
            stride = 2 if stage and not index else 1
            block = ResidualBlock(channels, width << stage, stride, depth == 50, create_norm)
            blocks.append(block)
            channels = block.output_channels
    for layer in blocks.modules():
        if isinstance(layer, nn.Conv2d) and not cifar_form:
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    features = nn.Sequential(*stem, blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(features, nn.Linear(channels, class_count))


RESNETS = {
    f"resnet{depth}{suffix}": partial(create_resnet, depth=depth, cifar_form=bool(suffix))
    for depth in (18, 50)
    for suffix in ("", "-cifar")
}


class _ScaledMean(nn.Module):
    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.scale * inputs.mean((2, 3))


def create_allcnn(
    channels: int, class_count: int, width: int = 96, logit_scale: float = 0.125
) -> nn.Sequential:
    """Return the nine-layer AllCNN in the form of the inertial method's authors (RPI-OPT/APAM).

    Every convolution is 3×3 and is followed by batch normalization without running statistics.
    The factor ``logit_scale`` multiplies the loss's curvature by its square.
    """
    widths = [width] * 3 + [2 * width] * 5 + [class_count]
    features = nn.Sequential()
    for index, layer_width in enumerate(widths):
        stride, padding = 2 if index in (2, 5) else 1, 0 if index == 6 else 1
        features.append(nn.Conv2d(channels, layer_width, 3, stride, padding, bias=False))
        features.extend([nn.BatchNorm2d(layer_width, track_running_stats=False), nn.ReLU(True)])
        channels = layer_width
    return nn.Sequential(features, _ScaledMean(logit_scale))


def create_unnormalized_cnn(channels: int, class_count: int) -> nn.Sequential:
    """Return a four-layer all-convolutional network without normalization or logit scaling."""
    features = nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, stride=2, padding=1), nn.ReLU()),
    )
    for layer in features[::2]:
        nn.init.kaiming_normal_(layer.weight)
    head = nn.Sequential(nn.Conv2d(32, class_count, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(features, head)
