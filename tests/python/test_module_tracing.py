"""compile() reproduces each supported operation, and rejects the others with their source line."""

import os
import random
import re
from pathlib import Path

import published_networks
import pytest
import torch
import torch_peer
from module_checks import (
    TEST_DEVICE,
    Lambda,
    assert_close,
    assert_same_state,
    assert_same_step,
    compile_with_reference,
    create_conv,
    denoise_train,
)
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def _seed_generator():
    torch.manual_seed(0)


def wrap_in_convolutions(body, **attributes):
    """`body` maps 4 channels to 4: a module, or a function of a Lambda and its input."""
    body = body if isinstance(body, nn.Module) else Lambda(body, **attributes)
    return nn.Sequential(create_conv(1, 4), body, create_conv(4, 2))


def modify_aliases(self, x):
    alias, copy = self.identity(x), x.clone()
    alias += self.conv(copy)
    alias *= 0.5
    functional.leaky_relu(x, 0.3, inplace=True)  # the result is discarded
    return torch.tanh_(x.clone()) * copy + alias


def pad_to_multiple_and_crop(self, x):
    height, width = x.shape[-2:]
    x = functional.pad(x, (0, -width % 5, 0, -height % 7), mode="replicate")
    return self.conv(x)[..., :height, :width]


def branch_on_shape_and_type(self, x):
    coarse = self.conv(functional.avg_pool2d(x, 2))
    if torch.is_tensor(x) and coarse.shape != x.shape:
        coarse = functional.interpolate(coarse, size=x.shape[2:], mode="bilinear")
    return x + coarse


def share_layers(self, x):
    first, second = self.conv(x), self.conv(x.sigmoid())
    return self.norm(second).tanh() + self.norm(first).tanh()


def rearrange_channels(_self, x):
    first, second = x.chunk(2, dim=1)
    return torch.cat([second * x[:, :1].sigmoid(), *torch.split(first, 1, 1)[::-1]], 1)


SUPPORTED_BODIES = {
    "aliases": modify_aliases,
    "pad_and_crop": pad_to_multiple_and_crop,
    "branches": branch_on_shape_and_type,
    "shared_layers": share_layers,
    "channels": rearrange_channels,
    "scalars": lambda _, x: torch.sub(1 - x / 4, 2 * (x + 1), alpha=3) - (-x).float().contiguous(),
    "unused_layer": lambda self, x: [self.conv(x), x][1],
    "activations": nn.Sequential(nn.GELU(), nn.SiLU(True), nn.GELU("tanh"), nn.PReLU(4), nn.ReLU()),
    "identities": nn.Sequential(nn.Dropout(0), nn.Identity(), nn.Dropout2d(0, inplace=True)),
    "norms": nn.Sequential(
        *(nn.GroupNorm(2, 4), nn.Tanh(), nn.InstanceNorm2d(4, affine=True), nn.Tanh()),
        nn.BatchNorm2d(4, eps=1e-3, momentum=0.9, affine=False),
    ),
    "conv_options": nn.Sequential(
        create_conv(groups=2, padding_mode="reflect"),
        nn.Conv2d(4, 4, 4, padding="same"),
        nn.Conv2d(4, 4, 3, padding=(2, 3), dilation=2),
        nn.Conv2d(4, 4, 1, padding="valid"),
        nn.ZeroPad2d((-1, -1, 0, 0)),
    ),
    "resampling": nn.Sequential(
        *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.ConvTranspose2d(4, 4, 3, 2, 1, 1)),
        *(nn.PixelUnshuffle(2), nn.AvgPool2d(2), nn.PixelShuffle(2), nn.Upsample(scale_factor=2)),
    ),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", SUPPORTED_BODIES)
def test_operations_match_pytorch_when_compiled_and_after_saving(name, tmp_path, recwarn):
    attributes = {"conv": create_conv(), "norm": nn.BatchNorm2d(4), "identity": nn.Identity()}
    module, reference = compile_with_reference(
        wrap_in_convolutions(SUPPORTED_BODIES[name], **attributes)
    )
    assert_same_step(module, reference)
    assert_same_step(module, reference, (2, 1, 20, 8))
    images = torch.rand(2, 1, 12, 16, device=TEST_DEVICE)
    denoise_train.save_model(module, tmp_path, input_shape=images.shape)
    assert any("shared" in str(x.message) for x in recwarn) == (name == "shared_layers")
    with torch.no_grad():
        expected = reference.eval()(images.double())
        assert_close(module.eval()(images), expected)
        assert_close(denoise_train.load_model(tmp_path)(images.cpu()), expected)


def modify_view(_self, x):
    x[:, :1].relu_()
    return x + 1  # unsupported


def disable_gradients(self, x):
    with torch.no_grad():
        return self.conv(x)  # unsupported


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(_ctx, x):
        return x

    @staticmethod
    def backward(_ctx, grad_output):
        return -grad_output


reverse_gradient = ReverseGradient.apply


def assign_element(_self, x):
    x[:, 0] = 1  # unsupported
    return x


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda _, x: x.softmax(1), r"`softmax` in Lambda `1`.*x\.softmax\(1\)"),
        (lambda _, x: x.detach(), r"`detach`.*x\.detach"),
        (lambda _, x: x.data, r"`data`.*x\.data"),
        (lambda _, x: x if x else -x, r"`__bool__`.*x if x"),
        (lambda _, x: x + torch.ones(4, 1, 1), r"`add`.*torch\.ones.*constant tensor"),
        (lambda _, x: torch.add(x, x, out=x), r"`add`.*out=x"),
        (lambda _, x: torch.cat([x, x]), r"`cat`.*dim is 0, expected 1"),
        (lambda _, x: x[:1], r"`getitem`.*x\[:1\].*batch"),
        (lambda _, x: x.to(torch.float16), r"`to`.*converts to torch.float16"),
        (lambda _, x: functional.dropout(x, 0.5), r"`dropout`.*p is 0.5"),
        (lambda _, x: functional.interpolate(x, scale_factor=1.5), r"`interpolate`.*1\.5"),
        (lambda _, x: functional.leaky_relu(x, 2), r"`leaky_relu`.*\(x, 2\).*`slope` is"),
        (lambda self, x: functional.conv2d(x, self.conv.weight * 2), r"`mul`.*parameter"),
        (lambda self, x: [self.norm(x), x][1], r"BatchNorm2d `1.norm`.*result is unused"),
        (modify_view, r"`add`.*# unsupported.*another view"),
        (disable_gradients, r"Conv2d `1.conv`.*# unsupported.*gradients are disabled"),
        (assign_element, r"`__setitem__`.*# unsupported"),
        (lambda _, x: reverse_gradient(x), r"`ReverseGradient.apply`.*reverse_gradient\(x\)"),
        (lambda self, x: checkpoint(self.conv, x, use_reentrant=False), r"checkpoint\(self"),
        (lambda self, x: checkpoint(self.conv, x, use_reentrant=True), r"checkpoint\(self"),
        (nn.ELU(), r"`elu` in ELU `1`"),
        (nn.Conv2d(4, 4, (1, 3), padding=(0, 1)), r"kernel is \[1, 3\]"),
        (nn.BatchNorm2d(4, momentum=None), "momentum is None"),
        (nn.InstanceNorm2d(4, track_running_stats=True), "track_running_stats is True"),
        (nn.utils.spectral_norm(create_conv()), "hook"),
        (nn.MaxPool2d(2), r"output has shape \[2, 2, 192, 192\]"),
        (lambda self, x: setattr(self, "features", x) or x, "attribute `Lambda.features`"),
        (lambda _, x: x * random.random(), "random numbers"),
    ],
)
def test_unsupported_operation_is_rejected_with_its_source_line(body, message):
    network = wrap_in_convolutions(body, conv=create_conv(), norm=nn.BatchNorm2d(4))
    with pytest.raises(denoise_train.UnsupportedOperationError, match=message) as error:
        denoise_train.compile(network)
    assert f"{Path(__file__).name}:" in str(error.value)
    assert not hasattr(network[1], "features")


def test_in_place_change_of_input_is_rejected():
    with pytest.raises(denoise_train.UnsupportedOperationError, match="input in place"):
        denoise_train.compile(nn.Sequential(nn.ReLU(inplace=True), create_conv()))


def test_changed_attribute_retraces_nested_compiled_module():
    body = Lambda(lambda self, x: self.conv(x) * self.gains[0], conv=create_conv(), gains=[2])
    reference = wrap_in_convolutions(body)
    module, reference = compile_with_reference(reference)
    module[1] = denoise_train.compile(body)
    assert_same_step(module, reference)
    body.gains[0] = reference[1].gains[0] = -1
    assert_same_step(module, reference)


def test_forward_in_instance_attribute_is_rejected():
    network = create_conv()
    network.forward = network.forward
    with pytest.raises(denoise_train.UnsupportedOperationError, match="instance attribute"):
        denoise_train.compile(network)


def test_changed_scalar_buffer_retraces_module():
    def normalize_features(self, x):
        return self.std * self.conv((x - self.mean) / self.std) + self.mean

    network = wrap_in_convolutions(normalize_features, conv=create_conv())
    network[1].register_buffer("mean", torch.tensor(0.25))
    network[1].register_buffer("std", torch.full((1, 1, 1, 1), 2.0))
    modules = compile_with_reference(network)
    assert_same_step(*modules)
    for module in modules:
        module[1].std.data.fill_(0.5)  # does not change the tensor's version
    assert_same_step(*modules)


def test_optional_arguments_select_traces():
    class ResidualConv(nn.Conv2d):
        def forward(self, x, gain=1, *, is_residual=True):
            return gain * super().forward(x) + x * int(is_residual)

    module, reference = compile_with_reference(ResidualConv(1, 1, 3, padding=1))
    images = torch.rand(2, 1, 8, 8, device=TEST_DEVICE)
    for args, kwargs in [((), {}), ((2,), {}), ((), {"gain": 3}), ((2,), {"is_residual": False})]:
        assert_close(module(images, *args, **kwargs), reference(images.double(), *args, **kwargs))
    assert_close(module(x=images), reference(images.double()))
    with pytest.raises(denoise_train.UnsupportedOperationError, match="`gain` is a Tensor"):
        module(images, images)


def create_pretrained_dncnn():
    if "DENOISE_TEST_DATA" not in os.environ:
        pytest.skip("DENOISE_TEST_DATA is not set")
    return published_networks.DnCnn(Path(os.environ["DENOISE_TEST_DATA"]) / "dncnn/dncnn_25.pth")


@pytest.mark.parametrize("create_network", [published_networks.RedCnn, create_pretrained_dncnn])
def test_published_network_matches_pytorch(create_network):
    assert_same_step(*compile_with_reference(create_network()), (2, 1, 24, 27), tolerance=1e-2)


@pytest.mark.parametrize("create_network", [published_networks.UNet, torch_peer.UNet])
def test_unet_matches_pytorch(create_network, monkeypatch):
    module, reference = compile_with_reference(create_network())
    images = torch.rand(2, 1, 37, 50, device=TEST_DEVICE)
    assert_close(module(images), reference(images.double()))
    assert_same_state(module, reference)

    # One flipped mask in the few pixels of the coarsest scale changes a gradient by over 1e-2.
    monkeypatch.setattr(nn, "ReLU", nn.SiLU)
    monkeypatch.setattr(nn, "LeakyReLU", lambda *_, **__: nn.SiLU())
    monkeypatch.setattr(functional, "max_pool2d", functional.avg_pool2d)
    assert_same_step(*compile_with_reference(create_network()), images.shape)


@pytest.mark.parametrize(("activation", "tolerance"), [(nn.ReLU, 1e-2), (nn.SiLU, 1e-4)])
def test_cyclegan_step_matches_pytorch(activation, tolerance, monkeypatch):
    monkeypatch.setattr(nn, "ReLU", activation)
    pairs = [
        compile_with_reference(published_networks.create_resnet_generator(16, 2)) for _ in range(2)
    ]
    generators, references = zip(*pairs, strict=True)
    # Few pixels make a flipped ReLU mask unlikely. With many, PyTorch's own fp32 errs by 1e-2.
    batches = torch.rand(2, 2, 1, 12, 16, device=TEST_DEVICE)
    loss = published_networks.compute_loss(generators, *batches)
    expected_loss = published_networks.compute_loss(references, *batches.double())
    assert_close(loss, expected_loss)
    (loss + expected_loss).backward()
    for pair in pairs:
        assert_same_state(*pair, tolerance=tolerance)


def test_classic_network_matches_pytorch_with_recomputation(caplog):
    caplog.set_level("INFO", "denoise_train")
    network = torch_peer.DilatedNet(True)
    nn.init.constant_(network.conv2[0].bias, 0.5)  # keeps the last ReLU active
    shape = (6, 1, 32, 32)
    with pytest.raises(MemoryError) as error:
        compile_with_reference(network, memory_budget=1)[0](torch.rand(shape, device=TEST_DEVICE))
    min_bytes = int(re.findall(r"(\d+) bytes", str(error.value))[0])
    modules = compile_with_reference(network, memory_budget=min_bytes + 2**22)
    assert_same_step(*modules, shape, tolerance=1e-2)
    assert "no recomputation" not in caplog.messages[-1]
