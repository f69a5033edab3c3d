"""A compiled module behaves as PyTorch users expect."""

import copy
import logging
import pickle
import re
import signal

import pytest
import torch
from module_checks import (
    TEST_DEVICE,
    Lambda,
    assert_close,
    assert_same_state,
    assert_same_step,
    compile_with_reference,
    create_conv,
    create_smooth_network,
    denoise_train,
)
from torch import nn
from torch.utils.checkpoint import checkpoint


@pytest.fixture
def device():
    torch.manual_seed(0)
    return TEST_DEVICE


@pytest.fixture
def modules(device):
    return compile_with_reference(create_smooth_network())


@pytest.fixture
def images(device):
    return torch.rand(3, 1, 12, 16, device=device)


@pytest.fixture
def list_plans(caplog):
    caplog.set_level(logging.INFO, "denoise_train")
    return lambda: [message for message in caplog.messages if message.startswith("memory:")]


def test_result_shares_state_and_attributes_with_original():
    original = Lambda(lambda self, x: self.body(x), body=create_smooth_network(), label="mine")
    module = denoise_train.compile(original)
    assert isinstance(module, Lambda)
    assert module.label == "mine"
    state = module.state_dict(keep_vars=True)
    assert list(state) == list(original.state_dict())
    assert all(state[name] is x for name, x in original.state_dict(keep_vars=True).items())
    assert type(denoise_train.compile(original.body)[:2]) is nn.Sequential
    original.eval()
    assert not module.training


def test_gradients_accumulate_across_modes_of_each_submodule(modules):
    for set_mode in (nn.Module.train, nn.Module.eval, lambda x: x[4].train(), nn.Module.train):
        for module in modules:
            set_mode(module)
        assert_same_step(*modules)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("is_training", [True, False])
def test_call_without_gradients_matches_and_permits_training(modules, images, context, is_training):
    module, reference = (module.train(is_training) for module in modules)
    with context():
        output = module(images.clone())
        assert_close(output, reference(images.double()))
    assert not output.requires_grad
    assert_same_step(module, reference)


def test_frozen_parameters_receive_no_gradient(modules, images):
    for module in modules:
        module[3].requires_grad_(False)
    assert_same_step(*modules)
    assert modules[0][3].weight.grad is None
    for module in modules:
        module.requires_grad_(False)
    assert_same_step(*modules)
    assert not modules[0](images).requires_grad


@pytest.mark.parametrize("sides", [(12, 12, 12), (12, 16, 8)])
def test_several_forward_calls_precede_one_backward_call(modules, device, sides):
    batches = [torch.rand(2, 1, side, side, device=device) for side in sides]
    for _ in range(2):  # the first iteration replans for the input gradient
        for module, dtype in zip(modules, (torch.float32, torch.float64), strict=True):
            outputs = [module(module(batch.to(dtype))) for batch in batches]
            with torch.no_grad():
                module(batches[0].to(dtype))
            sum((output - 1).square().mean() for output in outputs).backward()
        assert_same_state(*modules)


def test_retained_graph_supports_second_backward_call(modules, images):
    for module, batch in zip(modules, (images, images.double()), strict=True):
        output = module(batch)
        output.square().sum().backward(retain_graph=True)
        output.exp().sum().backward()
        with pytest.raises(RuntimeError, match="second time"):
            output.sum().backward()
    assert_same_state(*modules)


def test_activation_checkpointing_matches(modules, images):
    for module, batch in zip(modules, (images, images.double()), strict=True):
        checkpoint(module.eval(), batch, use_reentrant=False).square().sum().backward()
    assert_same_state(*modules)


def test_in_place_change_before_backward_is_rejected(modules, images):
    for tensor in (modules[0][3].weight, images):
        output = modules[0](images)
        with torch.no_grad():
            tensor.mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            output.sum().backward()


def test_second_derivative_is_rejected(modules, images):
    output = modules[0](images.requires_grad_())
    with pytest.raises(denoise_train.UnsupportedOperationError, match="create_graph"):
        torch.autograd.grad(output.sum(), images, create_graph=True)


def test_rejects_forward_mode_ad(modules):
    images = torch.rand(1, modules[0][0].in_channels, 8, 8, device=TEST_DEVICE)
    with torch.no_grad(), torch.autograd.forward_ad.dual_level():
        dual_images = torch.autograd.forward_ad.make_dual(images, torch.ones_like(images))
        with pytest.raises(denoise_train.UnsupportedOperationError, match="tangent"):
            modules[0].eval()(dual_images)


def test_changed_tensors_take_effect(modules):
    changes = [
        lambda module: module[0].weight.data.mul_(2),
        lambda module: setattr(module[3].weight, "data", module[3].weight.data * 2),
        lambda module: module.load_state_dict(copy.deepcopy(module.state_dict()), assign=True),
        lambda module: module.to(memory_format=torch.channels_last),
        lambda module: module[3].weight.data.neg_(),
        lambda module: module.half().to(dtype),
        lambda module: module.__setitem__(2, nn.Sigmoid()),
        lambda module: setattr(module[1], "momentum", 0.5),
    ]
    assert_same_step(*modules)
    for change in changes:
        for module in modules:
            dtype = module[0].weight.dtype
            module.zero_grad()
            change(module)
        modules[1].load_state_dict(modules[0].state_dict())
        assert_same_step(*modules)


@pytest.mark.parametrize("copy_module", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_is_compiled_and_independent(modules, images, copy_module):
    module, reference = modules
    assert_same_step(module, reference)
    module_copy, reference_copy = copy_module(module), copy_module(reference)
    module[0].weight.data.zero_()
    assert_same_step(module_copy, reference_copy)
    assert module_copy(images).grad_fn.name() == "PlannedFunctionBackward"


def test_hooks_of_root_and_parameters_run_and_submodule_hooks_are_rejected(modules, images):
    for module in modules:
        module.register_forward_hook(lambda _module, _inputs, output: output * 3)
        module[0].weight.register_hook(lambda gradient: -gradient)
    assert_same_step(*modules)
    handle = modules[0][2].register_forward_hook(lambda *_: None)
    with pytest.raises(denoise_train.UnsupportedOperationError, match=r"Tanh `2`.*hook"):
        modules[0](images)
    handle.remove()
    assert_same_step(*modules)


def test_alternating_sizes_are_planned_once_and_few_engines_stay_resident(modules, list_plans):
    for batch_size in (4, 2, 3):
        for side in (8, 12, 16, 20):
            assert_same_step(*modules, (batch_size, 1, side, side))
    assert len(list_plans()) == 4
    entries = modules[0]._executor.engines.entries.values()
    assert sum(entry.engine.get_resident_bytes() > 0 for entry in entries) == 2


def test_insufficient_budget_error_names_sufficient_one(images):
    network = create_smooth_network().to(images.device)
    with pytest.raises(MemoryError, match="the budget is 1") as error:
        denoise_train.compile(network, memory_budget="1MiB")(images)
    budget = re.findall(r'memory_budget="(\w+)"', str(error.value))[0]
    assert_same_step(*compile_with_reference(network, memory_budget=budget))


@pytest.mark.parametrize("budget", ["2", "large", 0, -1, 1.5])
def test_invalid_budget_is_rejected(budget):
    with pytest.raises(ValueError, match=f"memory_budget is {budget!r}"):
        denoise_train.compile(create_conv(), memory_budget=budget)


def test_invalid_input_is_rejected(modules, images):
    for batch, message in [
        (images[0], r"shape \[1, 12, 16\]"),
        (images[:0], r"shape \[0, 1, 12, 16\]"),
        (images.double(), "dtype torch.float64"),
        (images.expand(3, 2, 12, 16), "2 channels, expected 1"),
    ]:
        with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
            modules[0](batch)


def test_thread_count_follows_pytorch(modules, list_plans):
    original_count = torch.get_num_threads()
    try:
        for thread_count in (1, 3):
            torch.set_num_threads(thread_count)
            assert_same_step(*modules)
    finally:
        torch.set_num_threads(original_count)
    assert len(list_plans()) == 2


def test_keyboard_interrupt_aborts_forward_pass_without_changing_buffers():
    def interrupt_engine(_signal_number, frame):
        entry = frame.f_locals.get("entry")
        # The engine allocates its memory within the call, which returns only after many seconds.
        if "spare_bytes" in frame.f_locals and entry.engine.get_resident_bytes() > 0:
            raise KeyboardInterrupt

    network = nn.Sequential(nn.BatchNorm2d(64), *[create_conv(64, 64)] * 100)
    module = denoise_train.compile(network)
    previous_handler = signal.signal(signal.SIGALRM, interrupt_engine)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            module(torch.rand(16, 64, 64, 64))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert network[0].num_batches_tracked == 0  # a completed call would have updated it
    module(torch.rand(1, 64, 4, 4))
    assert network[0].num_batches_tracked == 1


def test_autocast_keeps_fp32_output(modules, images):
    with torch.autocast(images.device.type, torch.bfloat16):
        output = modules[0](images)
    assert output.dtype == torch.float32
    assert_close(output, modules[1](images.double()), 2e-2 if images.is_cuda else 1e-4)


@pytest.mark.skipif(TEST_DEVICE != "cuda", reason="DENOISE_TEST_DEVICE is not cuda")
def test_calls_are_ordered_with_current_stream():
    module, reference = compile_with_reference(create_smooth_network())
    for device in ("cpu", "cuda"):
        assert_same_step(module.to(device), reference.to(device))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            torch.cuda._sleep(100_000_000)  # delays the input, which is then ready after the call
            assert_same_step(module, reference)


def test_evaluation_mode_gradients_ignore_later_statistics_update(modules, images):
    module, reference = (network.eval() for network in modules)
    reference(images.double()).square().sum().backward()
    reference.train()(images.double())
    loss = module(images).square().sum()
    module.train()(images)
    loss.backward()
    assert_same_state(module, reference)
