"""Published architectures in plain PyTorch, and their training steps, for tests and benchmarks."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional


def create_double_conv(input_count: int, output_count: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channel_count in (input_count, output_count):
        conv = nn.Conv2d(channel_count, output_count, 3, padding=1, bias=False)
        layers += [conv, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Ronneberger et al. (2015), with padding and BatchNorm: four poolings, 32 to 512 channels."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(itertools.pairwise([32, 64, 128, 256, 512]))
        self.encoders = nn.ModuleList(create_double_conv(*pair) for pair in [(1, 32), *pairs])
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in reversed(pairs)
        )
        self.decoders = nn.ModuleList(
            create_double_conv(coarse, fine) for fine, coarse in reversed(pairs)
        )
        self.head = nn.Conv2d(32, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        skips = [self.encoders[0](images)]
        for encoder in self.encoders[1:]:
            skips.append(encoder(functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for upsampler, decoder in zip(self.upsamplers, self.decoders, strict=True):
            skip, features = skips.pop(), upsampler(features)
            rows, columns = skip.size(2) - features.size(2), skip.shape[3] - features.shape[3]
            margins = [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
            features = decoder(torch.cat([skip, functional.pad(features, margins)], dim=1))
        return self.head(features)


class RedCnn(nn.Module):
    """Chen et al. (2017): five convolutions and five transposed ones, of 96 channels."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(count, 96, 5) for count in (1, 96, 96, 96, 96))
        self.tconvs = nn.ModuleList(
            nn.ConvTranspose2d(96, count, 5) for count in (96, 96, 96, 96, 1)
        )
        self.relu = nn.ReLU()

    def forward(self, images: Tensor) -> Tensor:
        residuals, features = [], images
        for index, conv in enumerate(self.convs):
            if index % 2 == 0:
                residuals.append(features)
            features = self.relu(conv(features))
        for index, tconv in enumerate(self.tconvs):
            features = tconv(features)
            if index % 2 == 0:
                features += residuals.pop()
            features = self.relu(features)
        return features


class DnCnn(nn.Module):
    """Zhang et al. (2017), with the tensor names of KAIR's dncnn_25.pth, which has no BatchNorm."""

    def __init__(self, weights_path: Path | None = None) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for input_count, output_count in itertools.pairwise([1, *[64] * 16, 1]):
            layers += [nn.Conv2d(input_count, output_count, 3, padding=1), nn.ReLU(inplace=True)]
        self.model = nn.Sequential(*layers[:-1])
        if weights_path:
            self.load_state_dict(torch.load(weights_path, weights_only=True))

    def forward(self, images: Tensor) -> Tensor:
        return images - self.model(images)


def append_norm(*layers: nn.Module) -> list[nn.Module]:
    """`layers` ends with a convolution."""
    return [*layers, nn.InstanceNorm2d(layers[-1].out_channels), nn.ReLU(inplace=True)]


class ResidualBlock(nn.Module):
    def __init__(self, channel_count: int) -> None:
        super().__init__()
        first_half, second_half = (
            append_norm(nn.ReflectionPad2d(1), nn.Conv2d(channel_count, channel_count, 3))
            for _ in range(2)
        )
        self.layers = nn.Sequential(*first_half, *second_half[:-1])

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


def create_resnet_generator(width: int = 64, block_count: int = 6) -> nn.Module:
    """CycleGAN's generator for 128 x 128 images (Zhu et al., 2017), with one image channel."""
    return nn.Sequential(
        *append_norm(nn.ReflectionPad2d(3), nn.Conv2d(1, width, 7)),
        *append_norm(nn.Conv2d(width, 2 * width, 3, 2, 1)),
        *append_norm(nn.Conv2d(2 * width, 4 * width, 3, 2, 1)),
        *(ResidualBlock(4 * width) for _ in range(block_count)),
        *append_norm(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, 1)),
        *append_norm(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1)),
        nn.ReflectionPad2d(3),
        nn.Conv2d(width, 1, 7),
        nn.Tanh(),
    )


Networks = Sequence[Callable[[Tensor], Tensor]]


def compute_loss(networks: Networks, inputs: Tensor, targets: Tensor) -> Tensor:
    """The MSE for one network. For two, the cycle-consistency loss of both domains."""
    if len(networks) == 1:
        return functional.mse_loss(networks[0](inputs), targets)
    to_target, to_input = networks
    input_loss = functional.l1_loss(to_input(to_target(inputs)), inputs)
    return input_loss + functional.l1_loss(to_target(to_input(targets)), targets)
