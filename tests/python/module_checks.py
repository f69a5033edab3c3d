"""Compares a compiled module with a float64 copy that runs on PyTorch."""

import copy
import os

import pytest
import torch
from torch import nn

denoise_train = pytest.importorskip("denoise_train", reason="the build lacks DENOISE_PYTHON")
TEST_DEVICE = os.environ.get("DENOISE_TEST_DEVICE", "cpu")
torch.backends.cudnn.allow_tf32 = False  # LibTorch's operations would otherwise lose precision


class Lambda(nn.Module):
    """A module whose forward pass is `function(self, images)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, images):
        return self.function(self, images)


def create_conv(input_count=4, output_count=4, **options):
    return nn.Conv2d(input_count, output_count, 3, padding=1, **options)


def create_smooth_network():
    """It has no ReLU, whose masks could differ from those in float64."""
    return nn.Sequential(
        *(create_conv(1, 4, bias=False), nn.BatchNorm2d(4), nn.Tanh()),
        *(create_conv(bias=False), nn.BatchNorm2d(4), nn.Tanh()),
        create_conv(4, 1),
    )


def compile_with_reference(module, **options):
    reference = copy.deepcopy(module.to(TEST_DEVICE)).double()
    return denoise_train.compile(module, **options), reference


def assert_close(actual, expected, tolerance=1e-4, min_norm=0.0, name=""):
    assert actual.shape == expected.shape, name
    error = (actual.double() - expected.to(actual.device)).norm()
    norm = max(expected.double().norm(), min_norm)
    assert error <= tolerance * norm, f"{name} has a relative error of {error / norm:.1e}"


def assert_same_state(module, reference, tolerance=1e-4):
    """Compare the buffers to 1e-4, and the gradients to `tolerance`."""
    gradients = {name: parameter.grad for name, parameter in reference.named_parameters()}
    norms = [gradient.norm() for gradient in gradients.values() if gradient is not None]
    for name, parameter in module.named_parameters():
        assert (parameter.grad is None) == (gradients[name] is None), name
        if parameter.grad is not None:
            # A bias before a normalization has a zero gradient, and so no relative error.
            is_zero = gradients[name].norm() < 1e-9 * max(norms)
            assert_close(parameter.grad, gradients[name], tolerance, is_zero * max(norms), name)
    for name, buffer in module.named_buffers():
        assert_close(buffer, reference.get_buffer(name), name=name)


def assert_same_step(module, reference, shape=(3, 1, 12, 16), tolerance=1e-4):
    """Accumulate the gradients of one random batch in both modules, and compare all results."""
    images = torch.rand(shape, device=next(module.parameters()).device, requires_grad=True)
    reference_images = images.detach().double().requires_grad_()
    output, expected_output = module(images), reference(reference_images)
    assert_close(output, expected_output)
    grad_output = torch.rand_like(output)
    output.backward(grad_output)
    expected_output.backward(grad_output.double())
    assert_close(images.grad, reference_images.grad, tolerance)
    assert_same_state(module, reference, tolerance)
