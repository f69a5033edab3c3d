"""torch.fx proxies with concrete shapes, so that size arithmetic is evaluated while tracing."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from .layer_graph import Layer, UnsupportedOperationError


class ShapedProxy(fx.Proxy):
    """Answers queries for a tensor's metadata, and passes every operation to its tracer."""

    def __init__(self, tracer: Any, shape: tuple[int, ...]) -> None:
        super().__init__(tracer.placeholder_node, tracer)
        self.concrete_shape = torch.Size(shape)
        self.ndim = len(shape)
        self.dtype = torch.float32
        self.device = tracer.device
        self.is_cuda = tracer.device.type == "cuda"

    @property
    def shape(self) -> torch.Size:
        self.tracer.is_size_dependent = True
        return self.concrete_shape

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self.shape.numel()

    def __len__(self) -> int:
        return self.shape[0]

    def _call_method(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_method", name, (self, *args), kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"'Tensor' object has no attribute '{name}'")
        if callable(getattr(Tensor, name)):
            return functools.partial(self._call_method, name)
        return self._call_method(name)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        proxies: list[Any] = []
        fx.node.map_aggregate((args, kwargs), proxies.append)
        tracer = next(proxy.tracer for proxy in proxies if isinstance(proxy, ShapedProxy))
        return tracer.create_proxy("call_function", function, args, kwargs)

    # fx.Proxy evaluates `x += y` as `x = x + y`, which other references to x would not observe.
    __iadd__ = functools.partialmethod(_call_method, "add_")
    __isub__ = functools.partialmethod(_call_method, "sub_")
    __imul__ = functools.partialmethod(_call_method, "mul_")
    __itruediv__ = functools.partialmethod(_call_method, "div_")
    __setitem__ = functools.partialmethod(_call_method, "__setitem__")
    __bool__ = functools.partialmethod(_call_method, "__bool__")
    __float__ = functools.partialmethod(_call_method, "__float__")
    __iter__ = functools.partialmethod(_call_method, "__iter__")


class State(ShapedProxy):
    """A parameter or a buffer."""

    def __init__(self, tracer: Any, tensor: Tensor) -> None:
        super().__init__(tracer, tensor.shape)
        self.tensor = tensor


@dataclass
class Storage:
    """The memory that a tensor and its views alias in PyTorch."""

    version: int = 0  # the number of in-place operations
    is_input: bool = False


class Image(ShapedProxy):
    """An activation: batch x channels x height x width."""

    def __init__(
        self, tracer: Any, shape: tuple[int, ...], layer: Layer, storage: Storage | None = None
    ) -> None:
        super().__init__(tracer, shape)
        self._layer = layer
        self._storage = storage or Storage()
        self._version = self._storage.version

    def get_layer(self) -> Layer:
        if self._version != self._storage.version:
            raise UnsupportedOperationError(
                "its operand was modified in place through another view of the same memory"
            )
        return self._layer

    def append_layer(
        self,
        type_name: str,
        attributes: dict[str, Any] | None = None,
        *,
        other_inputs: tuple["Image", ...] = (),
        channel_count: int | None = None,
        extent: tuple[int, ...] | None = None,
        **tensors: Any,
    ) -> "Image":
        """Return the result of a layer. Its channel count and extent default to this image's."""
        inputs = [image.get_layer() for image in (self, *other_inputs)]
        layer = self.tracer.record_layer(type_name, inputs, attributes or {}, tensors)
        batch_size, input_channel_count, *input_extent = self.concrete_shape
        channel_count = input_channel_count if channel_count is None else channel_count
        shape = (batch_size, channel_count, *(extent or input_extent))
        if min(shape) < 1:
            raise RuntimeError(f"{layer.location}: the output has shape {list(shape)}")
        return Image(self.tracer, shape, layer)

    def create_copy(self) -> "Image":
        return Image(self.tracer, self.concrete_shape, self.get_layer())

    def create_view(self, value: "Image") -> "Image":
        """Return `value` as a view of this image's memory."""
        return Image(self.tracer, value.concrete_shape, value.get_layer(), self._storage)

    def assign_in_place(self, value: "Image") -> "Image":
        if self._storage.is_input:
            raise UnsupportedOperationError("it modifies the module's input in place")
        if value.concrete_shape != self.concrete_shape:
            raise RuntimeError(
                f"an in-place result has shape {list(value.concrete_shape)}, expected "
                f"{list(self.concrete_shape)}"
            )
        self._layer = value.get_layer()
        self._storage.version += 1
        self._version = self._storage.version
        return self
