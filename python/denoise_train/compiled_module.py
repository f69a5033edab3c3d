"""denoise_train.compile: a module whose forward and backward passes run on the engine."""

import copy
import functools
import inspect
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch import Tensor, fx, nn
from torch.autograd import forward_ad

from . import _C
from .engine_cache import CachedEngine, EngineCache, record_current_stream
from .layer_graph import Trace, UnsupportedOperationError
from .module_state import summarize_module
from .tracer import LayerTracer, probe_module

ModuleType = TypeVar("ModuleType", bound=nn.Module)
MAX_TRACE_COUNT = 64


def copy_frozen_statistics(trace: Trace) -> list[tuple[Tensor, Tensor]]:
    """Pair each running statistic of a BatchNorm in evaluation mode with a copy of it."""
    statistics = (
        trace.tensors[f"{name}.{suffix}"]
        for name in trace.frozen_norm_names
        for suffix in ("running_mean", "running_var")
    )
    return [(tensor, tensor.clone()) for tensor in statistics]


@contextmanager
def substitute_values(pairs: list[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Temporarily give the first tensor of each pair the values of the second."""
    original_values = [tensor.clone() for tensor, _ in pairs]
    try:
        for tensor, values in pairs:
            tensor.data.copy_(values)
        yield
    finally:
        for (tensor, _), values in zip(pairs, original_values, strict=True):
            tensor.data.copy_(values)


class PlannedFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        engines: EngineCache,
        entry: CachedEngine,
        trace: Trace,
        images: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        input_requires_grad = ctx.needs_input_grad[3]
        with engines.enter_device(images.device):
            output, ctx.context = engines.run_forward(entry, trace, images, input_requires_grad)
        record_current_stream(output)
        ctx.engines, ctx.entry, ctx.parameter_names = engines, entry, trace.parameter_names
        # A call in training mode may update them before this call's backward pass reads them.
        ctx.frozen_statistics = copy_frozen_statistics(trace)
        ctx.save_for_backward(images, *parameters)  # autograd then detects in-place changes
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise UnsupportedOperationError(
                "create_graph is True, expected False: a compiled module has no second derivative"
            )
        images = ctx.saved_tensors[0]
        with ctx.engines.enter_device(images.device), substitute_values(ctx.frozen_statistics):
            grad_input, views = ctx.engines.run_backward(
                ctx.entry, ctx.context, images, grad_output
            )
            gradients = [
                views[name].clone() if is_required else None
                for name, is_required in zip(
                    ctx.parameter_names, ctx.needs_input_grad[4:], strict=True
                )
            ]
        record_current_stream(grad_input, *gradients)
        return None, None, None, grad_input, *gradients


class ModuleExecutor:
    """Runs a module's forward pass, and retraces it when its input shape or attributes change."""

    def __init__(self, module: nn.Module, budget_bytes: int | None) -> None:
        self.module = module
        self.engines = EngineCache(budget_bytes)
        self.traces: OrderedDict[Hashable, Trace] = OrderedDict()  # by last use

    def get_trace(self, images: Tensor, options: dict[str, Any]) -> Trace:
        module_key, tensors = summarize_module(self.module)
        if self.engines.bind_state(tensors):
            self.traces.clear()
        key = (module_key, images.shape, *options.items())
        trace = self.traces.pop(key, None)
        if trace is None or trace.is_stale():
            trace = LayerTracer(self.module, images.shape, options).trace_layers()
        self.traces[key] = trace
        if len(self.traces) > MAX_TRACE_COUNT:
            self.traces.popitem(last=False)
        return trace

    def run_forward(self, images: Tensor, options: dict[str, Any]) -> Tensor:
        if not isinstance(images, Tensor):
            raise TypeError(f"the input is a {type(images).__name__}, expected a tensor")
        if images.ndim != 4 or images.numel() == 0 or images.device.type not in ("cpu", "cuda"):
            raise ValueError(
                f"the input has shape {list(images.shape)} on {images.device}, expected a "
                "non-empty [batch, channels, height, width] on a CPU or a CUDA device"
            )
        if forward_ad.unpack_dual(images).tangent is not None:
            raise UnsupportedOperationError(
                "the input has a tangent, expected none: a compiled module has no forward-mode AD"
            )
        is_autocast = torch.is_autocast_enabled(images.device.type)
        if is_autocast and images.dtype in (torch.float16, torch.bfloat16):
            images = images.float()
        if images.dtype != torch.float32:
            raise TypeError(f"the input has dtype {images.dtype}, expected torch.float32")
        use_bf16 = is_autocast and images.is_cuda and torch.cuda.is_bf16_supported(False)
        if not torch.is_grad_enabled():
            images = images.detach()
        with self.engines.lock:
            trace = self.get_trace(images, options)
            parameters = [trace.tensors[name] for name in trace.parameter_names]
            is_training = trace.updates_statistics or (
                torch.is_grad_enabled() and any(x.requires_grad for x in (images, *parameters))
            )
            with self.engines.enter_device(images.device):
                entry = self.engines.get_engine(trace, images, is_training, use_bf16)
                output = None if is_training else self.engines.run_inference(entry, images)
            if output is None:
                return PlannedFunction.apply(self.engines, entry, trace, images, *parameters)
        record_current_stream(output)
        return output


def split_arguments(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Tensor, dict[str, Any]]:
    """Return the first argument of a call of `module.forward`, and the others by name."""
    if len(args) == 1 and not kwargs:
        return args[0], {}
    signature = inspect.signature(module.forward)
    arguments = signature.bind(*args, **kwargs)
    parameters = signature.parameters.values()
    names = [item.name for item in parameters if item.kind is item.POSITIONAL_OR_KEYWORD]
    if not arguments.args or len(arguments.args) > max(len(names), 1):
        raise UnsupportedOperationError(
            f"`forward` has {len(arguments.args)} positional arguments, expected the input, "
            "followed only by named parameters"
        )
    images, *values = arguments.args
    options = dict(zip(names[1:], values, strict=False)) | arguments.kwargs
    for name, value in options.items():
        if not isinstance(value, int | float | str | None):
            raise UnsupportedOperationError(
                f"the argument `{name}` is a {type(value).__name__}, expected None, a bool, a "
                "number or a string; concatenate other tensors with the input's channels"
            )
    return images, options


class CompiledModule(nn.Module):
    """Precedes the class of the original module, whose attribute dictionary it uses."""

    __slots__ = ("_executor",)
    _executor: ModuleExecutor

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """type(module)(...), as in a slice of a Sequential, constructs the original class."""
        return cls.__bases__[1](*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        module = self._executor.module
        if any(isinstance(value, fx.Proxy) for value in (*args, *kwargs.values())):
            return module.forward(*args, **kwargs)  # within a module that is being traced
        return self._executor.run_forward(*split_arguments(module, args, kwargs))

    def __reduce_ex__(self, protocol: Any) -> Any:
        executor = self._executor
        budget_bytes = executor.engines.requested_budget_bytes
        return create_compiled_module, (executor.module, budget_bytes)

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Module:
        create_module, arguments = self.__reduce_ex__(None)
        return create_module(*copy.deepcopy(arguments, memo))

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise UnsupportedOperationError(
            "DataParallel cannot replicate a compiled module; use DistributedDataParallel"
        )


@functools.cache
def create_compiled_class(module_class: type[nn.Module]) -> type[nn.Module]:
    return type(f"Compiled{module_class.__name__}", (CompiledModule, module_class), {})


def create_compiled_module(module: nn.Module, budget_bytes: int | None) -> nn.Module:
    module_class: Any = type(module)
    compiled_module = object.__new__(create_compiled_class(module_class))
    object.__setattr__(compiled_module, "__dict__", vars(module))
    compiled_module._executor = ModuleExecutor(module, budget_bytes)
    return compiled_module


def get_original_module(module: ModuleType) -> ModuleType:
    if isinstance(module, CompiledModule):
        return cast(ModuleType, module._executor.module)
    return module


def parse_budget(memory_budget: str | int | None) -> int | None:
    budget_bytes = (
        _C.parse_bytes(memory_budget) if isinstance(memory_budget, str) else memory_budget
    )
    if memory_budget is not None and not (isinstance(budget_bytes, int) and budget_bytes > 0):
        raise ValueError(
            f'memory_budget is {memory_budget!r}, expected a size such as "2GiB", a positive '
            "integer number of bytes, or None"
        )
    return budget_bytes


def compile(
    module: ModuleType,
    memory_budget: str | int | None = None,
    *,
    input_shape: Sequence[int] | None = None,
) -> ModuleType:
    """Return a module that computes `module`'s outputs and gradients within a memory budget.

    The result is an instance of a subclass of `module`'s class. Both objects have the same
    parameters, buffers, submodules and attributes, and `module` still runs on PyTorch.

    Args:
        module: Maps an fp32 tensor, batch x channels x height x width, to one of the same height
            and width.
        memory_budget: The memory of the module's device that a training step may add to the
            process's, such as "2GiB", or in bytes. None: three quarters of the available memory.
        input_shape: A valid input shape, if `module` rejects typical ones. It is used only to check
            the operations; later calls may have any shape.

    Raises:
        UnsupportedOperationError: The message names the operation and its source line.
    """
    budget_bytes = parse_budget(memory_budget)
    module = get_original_module(module)
    probe_module(module, input_shape)
    if "forward" in vars(module):  # it would take precedence over CompiledModule.forward
        raise UnsupportedOperationError(
            f"{type(module).__name__}.forward is an instance attribute, expected a method"
        )
    return cast(ModuleType, create_compiled_module(module, budget_bytes))
