"""Traces a module with torch.fx, and lowers each operation to layers as it is called."""

import builtins
import inspect
import linecache
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor, fx, nn

from . import module_state
from .layer_graph import Layer, Trace, UnsupportedOperationError, build_trace, remove_unused_layers
from .lowering import LOWERINGS, check_supported, lower_batch_norm
from .network import CenterCrop
from .proxies import Image, State, Storage
from .spatial_lowering import lower_crop

LIBRARY_DIRECTORIES = tuple(f"{Path(path).parent}{os.sep}" for path in (torch.__file__, __file__))
TRACE_LOCK = threading.RLock()  # torch.fx patches nn.Module for the duration of a trace
ARITHMETIC_NAMES = ("add", "sub", "subtract", "mul", "multiply", "div", "divide", "truediv")
PROBE_SIDES = (384, 256, 512)  # 384 is divisible by 3 and by 128


def format_source_line(path: str, line_number: int) -> str:
    return f"{path}:{line_number} `{linecache.getline(path, line_number).strip()}`"


def find_source_line() -> str:
    """The innermost call outside PyTorch and this package."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(LIBRARY_DIRECTORIES):
        frame = frame.f_back
    if not frame:
        return "an unknown line"
    return format_source_line(frame.f_code.co_filename, frame.f_lineno)


def reject_library_call(error: TypeError) -> None:
    """If a function of PyTorch raised `error` because its argument is a proxy, name the call."""
    frames = traceback.extract_tb(error.__traceback__)
    callers = [frame for frame in frames if not frame.filename.startswith(LIBRARY_DIRECTORIES)]
    if callers and "Proxy(" in str(error):
        source_line = format_source_line(callers[-1].filename, callers[-1].lineno or 0)
        raise UnsupportedOperationError(f"the call at {source_line} cannot be traced") from error


@contextmanager
def treat_proxies_as_tensors() -> Iterator[None]:
    """Make isinstance(x, Tensor) and torch.is_tensor(x) select the branch that a tensor would."""
    original_isinstance, tensor = builtins.isinstance, torch.empty(0)

    def is_instance(value: object, types: Any) -> bool:
        return original_isinstance(value, types) or (
            type(value) in (Image, State) and original_isinstance(tensor, types)
        )

    builtins.isinstance = is_instance
    try:
        yield
    finally:
        builtins.isinstance = original_isinstance


@contextmanager
def reject_autograd_functions(tracer: "LayerTracer") -> Iterator[None]:
    """Autograd ignores proxies, so a trace would omit the `backward` of a custom Function."""
    # Every Function.apply constructs a context, even through an alias that was bound earlier.
    context_class: Any = torch.autograd.function.BackwardCFunction

    def initialize_context(context: object) -> None:
        if threading.get_ident() == tracer.thread_id:
            tracer.operation_name = type(context).__name__.removesuffix("Backward") + ".apply"
            tracer.reject_operation("the engine cannot run a custom autograd.Function")

    context_class.__init__ = initialize_context
    try:
        yield
    finally:
        del context_class.__init__


class LayerTracer(fx.Tracer):
    """Overrides the creation of fx nodes, so that aliasing and shapes are known at each call."""

    def __init__(
        self,
        module: nn.Module,
        input_shape: Sequence[int],
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """`options` are keyword arguments for `module.forward`."""
        super().__init__()
        self.module = module
        self.options = options or {}
        self.input_shape = tuple(input_shape)
        self.thread_id = threading.get_ident()
        self.module_names = {id(child): name for name, child in module.named_modules()}
        self.owner_paths: dict[int, str] = {}  # by the ID of a parameter or a buffer
        self.device = torch.device("cpu")
        for name, child in module.named_modules():
            for tensor in module_state.list_local_tensors(child):
                self.owner_paths.setdefault(id(tensor), name)
                self.device = tensor.device
        self.active_modules = [module]
        self.operation_name = "forward"
        self.layers = [Layer("input", location=f"{type(module).__name__}.forward")]
        self.is_size_dependent = False
        self.scalar_buffers: list[tuple[Tensor, float]] = []

    def describe_operation(self) -> str:
        module = self.active_modules[-1]
        path = self.module_names.get(id(module))
        owner = type(module).__name__ + (f" `{path}`" if path else "")
        return f"`{self.operation_name}` in {owner}, at {find_source_line()}"

    def reject_operation(self, reason: object) -> NoReturn:
        raise UnsupportedOperationError(f"{self.describe_operation()}: {reason}") from None

    def record_layer(
        self, type_name: str, inputs: list[Layer], attributes: Any, tensors: dict[str, Any]
    ) -> Layer:
        layer = Layer(type_name, inputs, attributes, location=self.describe_operation())
        for suffix, value in tensors.items():
            tensor = value.tensor if isinstance(value, State) else value
            if tensor is not None:
                check_supported(
                    id(tensor) in self.owner_paths,
                    f"`{suffix}` is a computed tensor, expected a parameter or a buffer",
                )
                layer.tensors[suffix] = tensor
        self.layers.append(layer)
        return layer

    def run_lowering(self, lowering: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            check_supported(torch.is_grad_enabled(), "gradients are disabled within forward")
            return lowering(*args, **kwargs)
        except UnsupportedOperationError as error:
            self.reject_operation(error)

    def resolve_scalar_buffer(self, operand: Any) -> Any:
        """Replace a buffer that has one element with its current value."""
        if not isinstance(operand, State) or operand.concrete_shape.numel() != 1:
            return operand
        tensor = operand.tensor
        if isinstance(tensor, nn.Parameter) or tensor.requires_grad or tensor.ndim > 4:
            return operand
        self.scalar_buffers.append((tensor, tensor.item()))
        return self.scalar_buffers[-1][1]

    def create_proxy(self, kind: str, target: Any, args: Any, kwargs: Any, **_: Any) -> Any:
        if is_wrapped_function(target):
            return target(*args, **kwargs)
        self.operation_name = name = target if isinstance(target, str) else target.__name__
        kwargs = dict(kwargs)
        is_in_place = kwargs.pop("inplace", False) or name.endswith("_")
        lowering = LOWERINGS.get(name.removesuffix("_"))
        if lowering is None:
            self.reject_operation("the engine has no such operation")
        if name.removesuffix("_") in ARITHMETIC_NAMES:
            args = [self.resolve_scalar_buffer(operand) for operand in args]
        try:
            operands = inspect.signature(lowering).bind(*args, **kwargs).arguments
        except TypeError as error:
            self.reject_operation(error)
        expects_image = lowering.__annotations__.get("input") is Image or is_in_place
        if expects_image and not isinstance(operands["input"], Image):
            self.reject_operation(
                "its operand is a parameter or a constant, expected an activation"
            )
        result = self.run_lowering(lowering, *args, **kwargs)
        if is_in_place and result is not operands["input"]:
            return self.run_lowering(operands["input"].assign_in_place, result)
        return result

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        if threading.get_ident() == self.thread_id and id(attr_val) in self.owner_paths:
            return State(self, attr_val)
        return attr_val

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self.thread_id:
            return forward(*args, **kwargs)
        self.active_modules.append(m)
        self.operation_name = "forward"
        try:
            if module_state.has_hooks(m):
                self.reject_operation("the submodule has a hook, which the engine would not call")
            if isinstance(m, nn.BatchNorm2d) and type(m).forward is nn.BatchNorm2d.forward:
                return self.run_lowering(lower_batch_norm, m, *args, **kwargs)
            if type(m) is CenterCrop:
                return self.run_lowering(lower_crop, *args)
            return forward(*args, **kwargs)
        finally:
            self.active_modules.pop()

    def create_args_for_root(self, root_fn: Any, is_module: bool, concrete_args: Any = None) -> Any:
        self.placeholder_node = self.create_node("placeholder", "images", (), {})
        return self.run_forward, []

    def run_forward(self) -> None:
        images = Image(self, self.input_shape, self.layers[0], Storage(is_input=True))
        try:
            inspect.signature(self.module.forward).bind(images, **self.options)
        except TypeError as error:
            self.reject_operation(f"{error}; expected one argument, a batch of images")
        try:
            with reject_autograd_functions(self), treat_proxies_as_tensors():
                output = self.module.forward(images, **self.options)
        except TypeError as error:
            reject_library_call(error)
            raise
        self.operation_name = "return"
        if not isinstance(output, Image):
            self.reject_operation(f"the result is a {type(output).__name__}, expected one tensor")
        if output.concrete_shape[2:] != self.input_shape[2:]:
            self.reject_operation(
                f"the output has shape {list(output.concrete_shape)}, expected the height and "
                f"width of the input, {list(self.input_shape)}"
            )
        self.layers = remove_unused_layers(self.layers, self.run_lowering(output.get_layer))

    def trace_layers(self) -> Trace:
        """A trace runs once, so it must not assign attributes or draw random numbers."""
        snapshots = [module_state.AttributeSnapshot(module) for module in self.module.modules()]
        random_state = module_state.get_random_state()
        try:
            with TRACE_LOCK, torch.inference_mode(False), torch.enable_grad():
                self.trace(self.module)
        finally:
            modified_names = [name for snapshot in snapshots for name in snapshot.restore_module()]
        self.operation_name = "forward"
        if modified_names:
            self.reject_operation(f"it modifies the attribute `{modified_names[0]}`")
        if module_state.get_random_state() != random_state:
            self.reject_operation("it draws random numbers")
        return build_trace(self.layers, self.owner_paths, self.input_shape[1], self.scalar_buffers)


def is_wrapped_function(target: Any) -> bool:
    """Whether `target` is a user's function that torch.fx.wrap has made a leaf."""
    return inspect.isfunction(target) and not target.__code__.co_filename.startswith(
        LIBRARY_DIRECTORIES
    )


def list_probe_shapes(module: nn.Module) -> list[tuple[int, ...]]:
    convolutions = (m for m in module.modules() if isinstance(m, nn.Conv2d | nn.ConvTranspose2d))
    first_count = next((convolution.in_channels for convolution in convolutions), 1)
    # The first convolution may follow a pixel_unshuffle.
    channel_counts = dict.fromkeys([first_count, max(first_count // 4, 1), 1, 3])
    return [(2, count, side, side) for side in PROBE_SIDES for count in channel_counts]


def probe_module(module: nn.Module, input_shape: Sequence[int] | None) -> tuple[LayerTracer, Trace]:
    """Trace `module` for `input_shape`, or else for the first typical shape that it accepts."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"module is a {type(module).__name__}, expected a torch.nn.Module")
    if input_shape is not None and (len(input_shape) != 4 or min(input_shape) < 1):
        raise ValueError(f"input_shape is {input_shape}, expected (batch, channels, height, width)")
    errors: list[Exception] = []
    for shape in list_probe_shapes(module) if input_shape is None else [input_shape]:
        tracer = LayerTracer(module, shape)
        try:
            return tracer, tracer.trace_layers()
        except (AssertionError, RuntimeError, ValueError) as error:
            errors.append(error)
    for failure in errors:
        if input_shape is not None or isinstance(failure, UnsupportedOperationError):
            raise failure
    raise ValueError(
        f"{type(module).__name__} rejects the input shape {list_probe_shapes(module)[0]}: "
        f"{errors[0]}; pass a valid one as input_shape"
    ) from errors[0]
