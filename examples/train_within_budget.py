#!/usr/bin/env python3
"""Trains a small U-Net on synthetic images, in an ordinary PyTorch loop with a memory budget."""

import argparse

import denoise_train
import torch
from torch import Tensor, nn
from torch.nn import functional


def create_block(input_channel_count: int, output_channel_count: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(input_channel_count, output_channel_count, 3, padding=1),
        nn.BatchNorm2d(output_channel_count),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = create_block(1, 16)
        self.bottleneck = nn.Sequential(
            nn.MaxPool2d(2), create_block(16, 32), nn.ConvTranspose2d(32, 16, 2, stride=2)
        )
        self.decoder = nn.Sequential(create_block(32, 16), nn.Conv2d(16, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        features = self.encoder(images)
        return images - 0.1 * self.decoder(torch.cat([features, self.bottleneck(features)], 1))


def generate_pairs(batch_size: int) -> tuple[Tensor, Tensor]:
    """Return noisy and clean images of 64 x 64 pixels."""
    targets = functional.interpolate(torch.rand(batch_size, 1, 4, 4), scale_factor=16)
    return targets + 0.1 * torch.randn_like(targets), targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--output", help="a directory for the model, for `denoise-train --config`")
    arguments = parser.parse_args()
    torch.manual_seed(0)

    model = UNet().to(arguments.device)
    model = denoise_train.compile(model, memory_budget="1GiB")  # the only change to the script

    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(arguments.steps):
        images, targets = (tensor.to(arguments.device) for tensor in generate_pairs(8))
        optimizer.zero_grad()
        functional.l1_loss(model(images), targets).backward()
        optimizer.step()

    model.eval()
    images, targets = (tensor.to(arguments.device) for tensor in generate_pairs(32))
    with torch.no_grad():
        for name, result in (("input", images), ("output", model(images))):
            print(f"{name} PSNR: {-10 * functional.mse_loss(result, targets).log10():.2f} dB")
    if arguments.output:
        denoise_train.save_model(model, arguments.output)


if __name__ == "__main__":
    main()
