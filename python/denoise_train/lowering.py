"""The registry that maps PyTorch's operations to layers, and the elementwise operations.

Each function has the parameter names of the PyTorch functions that it is registered for.
"""

import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from .layer_graph import UnsupportedOperationError
from .proxies import Image

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[str, Callable[..., Any]] = {}


def register_lowering(*names: str) -> Callable[[Lowering], Lowering]:
    def add_entries(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return add_entries


def check_supported(condition: object, message: str) -> None:
    if not condition:
        raise UnsupportedOperationError(message)


def register_activation(name: str) -> None:
    @register_lowering(name)
    def lower_activation(input: Image) -> Image:
        return input.append_layer(name)


for activation_name in ("relu", "sigmoid", "silu", "tanh"):
    register_activation(activation_name)


@register_lowering("leaky_relu")
def lower_leaky_relu(input: Image, negative_slope: float = 0.01) -> Image:
    return input.append_layer("leaky_relu", {"slope": float(negative_slope)})


@register_lowering("gelu")
def lower_gelu(input: Image, approximate: str = "none") -> Image:
    return input.append_layer("gelu", {"approximate": approximate})


@register_lowering("prelu")
def lower_prelu(input: Image, weight: Any) -> Image:
    return input.append_layer("prelu", {"num_parameters": weight.numel()}, weight=weight)


@register_lowering("group_norm")
def lower_group_norm(
    input: Image, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Image:
    attributes = {"num_groups": num_groups, "eps": eps, "affine": is_affine(weight, bias)}
    return input.append_layer("group_norm", attributes, weight=weight, bias=bias)


@register_lowering("instance_norm")
def lower_instance_norm(
    input: Image,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Image:
    check_supported(
        running_mean is None and use_input_stats, "track_running_stats is True, expected False"
    )
    attributes = {"eps": eps, "affine": is_affine(weight, bias)}
    return input.append_layer("instance_norm", attributes, weight=weight, bias=bias)


def is_affine(weight: Any, bias: Any) -> bool:
    check_supported((weight is None) == (bias is None), "expected both weight and bias, or neither")
    return weight is not None


def lower_batch_norm(norm: torch.nn.BatchNorm2d, input: Image) -> Image:
    check_supported(norm.running_mean is not None, "track_running_stats is False, expected True")
    check_supported(
        norm.track_running_stats or not norm.training, "track_running_stats is False, expected True"
    )
    check_supported(norm.momentum is not None, "momentum is None, expected a number")
    if norm.training and input.concrete_shape.numel() == input.concrete_shape[1]:
        raise ValueError("BatchNorm2d has 1 value per channel, expected more in training mode")
    names = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")
    output = input.append_layer(
        "batch_norm",
        {"eps": norm.eps, "momentum": norm.momentum, "affine": is_affine(norm.weight, norm.bias)},
        **{name: getattr(norm, name) for name in names},
    )
    output.get_layer().updates_statistics = norm.training
    return output


@register_lowering("dropout", "dropout2d", "alpha_dropout")
def lower_dropout(input: Image, p: float, training: bool) -> Image:
    check_supported(p == 0 or not training, f"p is {p}, expected 0 in training mode")
    return input


@register_lowering("clone")
def lower_clone(input: Image) -> Image:
    return input.create_copy()


@register_lowering("contiguous")
def lower_contiguous(input: Image, memory_format: object = None) -> Image:
    return input.create_view(input)  # PyTorch returns an alias or a copy, depending on the strides


@register_lowering("float", "to", "type_as")
def lower_cast(input: Image, *args: Any, **kwargs: Any) -> Image:
    for target in (*args, *kwargs.values()):
        check_supported(
            isinstance(target, torch.Tensor) or target in (input.dtype, input.device),
            f"it converts to {target}, expected {input.dtype} or {input.device}",
        )
        check_supported(getattr(target, "dtype", input.dtype) == input.dtype, "expected float32")
    return input


def scale_image(image: Any, factor: Any = 1, offset: Any = 0) -> Image:
    check_supported(
        isinstance(image, Image) and all(isinstance(x, numbers.Real) for x in (factor, offset)),
        "an operand is a parameter, a buffer or a constant tensor, expected an activation, and "
        "optionally a Python number or a buffer with one element",
    )
    if factor == 1 and offset == 0:
        return image.create_copy()
    return image.append_layer("scale", {"factor": float(factor), "offset": float(offset)})


def combine_images(type_name: str, left: Image, right: Image) -> Image:
    shape = torch.broadcast_tensors(
        *(torch.empty(()).expand(image.concrete_shape) for image in (left, right))
    )[0].shape
    first_axis = 2 if type_name == "multiply" else 1  # only a product broadcasts over channels
    check_supported(
        left.concrete_shape[first_axis:] == right.concrete_shape[first_axis:],
        f"the shapes are {list(left.concrete_shape)} and {list(right.concrete_shape)}, expected "
        "equal shapes",
    )
    return left.append_layer(type_name, other_inputs=(right,), channel_count=shape[1])


@register_lowering("add")
def lower_add(input: Any, other: Any, *, alpha: float = 1) -> Image:
    if alpha != 1:
        other = other * alpha
    if not isinstance(input, Image):
        return scale_image(other, offset=input)
    if isinstance(other, Image):
        return combine_images("add", input, other)
    return scale_image(input, offset=other)


@register_lowering("sub", "subtract")
def lower_subtract(input: Any, other: Any, *, alpha: float = 1) -> Image:
    if isinstance(input, Image) and isinstance(other, Image) and alpha == 1:
        return combine_images("subtract", input, other)
    if not isinstance(input, Image):
        return scale_image(other, -alpha, input)
    return lower_add(input, other, alpha=-alpha)


@register_lowering("mul", "multiply")
def lower_multiply(input: Any, other: Any) -> Image:
    if not isinstance(input, Image):
        return scale_image(other, input)
    if isinstance(other, Image):
        return combine_images("multiply", input, other)
    return scale_image(input, other)


@register_lowering("div", "divide", "truediv")
def lower_divide(input: Any, other: Any) -> Image:
    check_supported(isinstance(other, numbers.Real), "the divisor is a tensor, expected a number")
    return scale_image(input, 1 / other)


@register_lowering("neg")
def lower_negate(input: Image) -> Image:
    return scale_image(input, -1)
