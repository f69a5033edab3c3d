"""Volumes, color images and linear models for the tests of channels and losses."""

import numpy as np
from safetensors.numpy import save_file


def generate_volume(slice_count=8, seed=0, shape=(32, 32), noise_stddev=0.03):
    """Return noisy and clean slices in scan order: waves that move slowly along the slice axis."""
    rng = np.random.default_rng(seed)
    z, y, x = np.mgrid[:slice_count, : shape[0], : shape[1]]
    clean = np.full(z.shape, 0.5)
    for y_frequency, x_frequency, phase in rng.uniform((-0.3, -0.3, 0), (0.3, 0.3, 6), (3, 3)):
        clean += 0.12 * np.sin(y_frequency * y + x_frequency * x + 0.15 * z + phase)
    return (clean + rng.normal(0, noise_stddev, clean.shape)).astype("f4"), clean.astype("f4")


def generate_channels(image_count, channel_count, **options):
    """Return noisy and clean N x C x H x W arrays of unrelated images and channels."""
    images = [generate_volume(1, seed, **options) for seed in range(image_count * channel_count)]
    return (
        np.reshape(stack, (image_count, channel_count, *stack[0].shape[1:]))
        for stack in zip(*images, strict=True)
    )


def stack_neighbors(volume, radius=1):
    """Return N x (2 radius + 1) x H x W, with replicated edge slices."""
    indices = np.arange(len(volume))[:, None] + np.arange(-radius, radius + 1)
    return volume[indices.clip(0, len(volume) - 1)]


def write_mixing_model(directory, matrix, adjacent_slice_count=0):
    """Write a 1 x 1 convolution with the weights `matrix`, and return the arguments for it."""
    weight = np.array(matrix, "f4")[..., None, None]
    save_file({"mix.weight": weight}, directory / "mix.safetensors")
    (directory / "mix.yaml").write_text(
        f"data: {{adjacent_slice_count: {adjacent_slice_count}}}\n"
        f"model:\n  weights: mix.safetensors\n  input_channel_count: {weight.shape[1]}\n"
        f"  layers: [{{type: conv, name: mix, channels: {len(weight)}, kernel: 1, bias: false}}]\n"
        "device: cpu\n"
    )
    return "--config", directory / "mix.yaml"


def mix_channels(matrix, images):
    """The float64 output of write_mixing_model() for N x C x H x W."""
    return np.einsum("oc,nchw->nohw", np.array(matrix, "f8"), images)
