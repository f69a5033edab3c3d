"""The lowerings of the operations that change an image's size or its channel count."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from .lowering import check_supported, register_lowering
from .proxies import Image

Size = int | Sequence[int]


def expand_pair(value: Any) -> tuple[Any, Any]:
    return (value[0], value[-1]) if isinstance(value, Sequence) else (value, value)


def get_square_sizes(**sizes: Size) -> dict[str, int]:
    for name, size in sizes.items():
        check_supported(len(set(expand_pair(size))) == 1, f"{name} is {size}, expected equal sides")
    return {name: int(expand_pair(size)[0]) for name, size in sizes.items()}


def check_channel_count(input: Image, expected_count: int) -> None:
    if input.concrete_shape[1] != expected_count:
        raise RuntimeError(
            f"a convolution's input has {input.concrete_shape[1]} channels, expected "
            f"{expected_count}"
        )


@register_lowering("conv2d")
def lower_conv(
    input: Image,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Any = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Image:
    channel_count, group_channel_count, *kernel = getattr(weight, "concrete_shape", weight.shape)
    check_channel_count(input, group_channel_count * groups)
    sizes = get_square_sizes(kernel=kernel, stride=stride, dilation=dilation)
    span = sizes["dilation"] * (sizes["kernel"] - 1) + 1
    if padding == "same":
        margins = [(span - 1) // 2, span // 2] * 2
    else:
        vertical, horizontal = expand_pair(0 if padding == "valid" else padding)
        margins = [horizontal, horizontal, vertical, vertical]
    if len(set(margins)) > 1:
        input, margins = lower_pad(input, margins), [0]
    return input.append_layer(
        "conv",
        sizes
        | {"channels": channel_count, "padding": margins[0]}
        | {"groups": groups, "bias": bias is not None},
        channel_count=channel_count,
        extent=tuple(
            (length + 2 * margins[0] - span) // sizes["stride"] + 1
            for length in input.concrete_shape[2:]
        ),
        weight=weight,
        bias=bias,
    )


@register_lowering("conv_transpose2d")
def lower_conv_transpose(
    input: Image,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Image:
    input_count, group_channel_count, *kernel = getattr(weight, "concrete_shape", weight.shape)
    check_channel_count(input, input_count)
    sizes = get_square_sizes(
        kernel=kernel,
        stride=stride,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
    )
    span = sizes["dilation"] * (sizes["kernel"] - 1) + 1
    added_length = span - 2 * sizes["padding"] + sizes["output_padding"]
    channel_count = group_channel_count * groups
    return input.append_layer(
        "conv_transpose",
        sizes | {"channels": channel_count, "groups": groups, "bias": bias is not None},
        channel_count=channel_count,
        extent=tuple(
            (length - 1) * sizes["stride"] + added_length for length in input.concrete_shape[2:]
        ),
        weight=weight,
        bias=bias,
    )


def append_pool(type_name: str, input: Image, sizes: dict[str, int], **flags: bool) -> Image:
    # Both kinds of pooling have the same output size, which an empty batch yields at no cost.
    extent = torch.max_pool2d(
        torch.empty(0, 1, *input.concrete_shape[2:], device="cpu"),
        sizes["kernel"],
        sizes["stride"],
        sizes["padding"],
        sizes.get("dilation", 1),
        flags["ceil_mode"],
    ).shape[2:]
    return input.append_layer(type_name, sizes | flags, extent=extent)


@register_lowering("max_pool2d")
def lower_max_pool(
    input: Image,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Image:
    check_supported(not return_indices, "return_indices is True, expected False")
    sizes = get_square_sizes(
        kernel=kernel_size, stride=stride or kernel_size, padding=padding, dilation=dilation
    )
    return append_pool("max_pool", input, sizes, ceil_mode=ceil_mode)


@register_lowering("avg_pool2d")
def lower_avg_pool(
    input: Image,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Image:
    check_supported(not divisor_override, f"divisor_override is {divisor_override}, expected None")
    sizes = get_square_sizes(kernel=kernel_size, stride=stride or kernel_size, padding=padding)
    return append_pool(
        "avg_pool", input, sizes, ceil_mode=ceil_mode, count_include_pad=count_include_pad
    )


@register_lowering("pixel_shuffle")
def lower_pixel_shuffle(input: Image, upscale_factor: int) -> Image:
    _, channel_count, height, width = input.concrete_shape
    return input.append_layer(
        "pixel_shuffle",
        {"factor": upscale_factor},
        channel_count=channel_count // upscale_factor**2,
        extent=(height * upscale_factor, width * upscale_factor),
    )


@register_lowering("pixel_unshuffle")
def lower_pixel_unshuffle(input: Image, downscale_factor: int) -> Image:
    _, channel_count, height, width = input.concrete_shape
    return input.append_layer(
        "pixel_unshuffle",
        {"factor": downscale_factor},
        channel_count=channel_count * downscale_factor**2,
        extent=(height // downscale_factor, width // downscale_factor),
    )


@register_lowering("interpolate")
def lower_interpolate(
    input: Image,
    size: Size | None = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Image:
    check_supported(not antialias, "antialias is True, expected False")
    height, width = input.concrete_shape[2:]
    factors = expand_pair(scale_factor)
    if size is not None:
        factors = (expand_pair(size)[0] / height, expand_pair(size)[1] / width)
    factor = int(factors[0])
    check_supported(
        factors == (factor, factor),
        f"it scales {height} x {width} pixels by {factors[0]:.4g} x {factors[1]:.4g}, expected one "
        "integer factor",
    )
    if factor == 1:
        return input.create_copy()
    attributes = {"factor": factor, "mode": mode.removesuffix("-exact")}
    return input.append_layer(
        "upsample",
        attributes | {"align_corners": bool(align_corners)},
        extent=(height * factor, width * factor),
    )


@register_lowering("pad")
def lower_pad(
    input: Image, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Image:
    check_supported(not any(pad[4:]), f"pad is {pad}, expected padding of only height and width")
    left, right, top, bottom = margins = [*map(int, pad), 0, 0][:4]
    if not any(margins):
        return input.create_copy()
    height, width = input.concrete_shape[2:]
    return input.append_layer(
        "pad",
        {"padding": margins, "mode": mode, "value": float(value or 0)},
        extent=(height + top + bottom, width + left + right),
    )


@register_lowering("cat", "concat", "concatenate")
def lower_concat(tensors: Sequence[Image], dim: int = 0, *, axis: int | None = None) -> Image:
    dim = dim if axis is None else axis
    check_supported(dim in (1, -3), f"dim is {dim}, expected 1")
    check_supported(all(isinstance(x, Image) for x in tensors), "expected only activations")
    shapes = [list(image.concrete_shape) for image in tensors]
    if any(shape[2:] != shapes[0][2:] for shape in shapes):
        raise RuntimeError(f"torch.cat: the shapes are {shapes}, expected equal heights and widths")
    if len(tensors) == 1:
        return tensors[0].create_copy()
    return tensors[0].append_layer(
        "concat", other_inputs=tuple(tensors[1:]), channel_count=sum(shape[1] for shape in shapes)
    )


def lower_crop(input: Image, *references: Image) -> Image:
    extents = [image.concrete_shape[2:] for image in (input, *references)]
    extent = tuple(min(lengths) for lengths in zip(*extents, strict=True))
    return input.create_view(input.append_layer("crop", other_inputs=references, extent=extent))


@register_lowering("getitem")
def lower_slice(input: Image, index: Any) -> Image:
    indices = list(index) if isinstance(index, tuple) else [index]
    check_supported(
        all(
            item is ... or (isinstance(item, slice) and item.step in (None, 1)) for item in indices
        ),
        f"the index is {index}, expected slices with step 1",
    )
    if ... not in indices:
        indices.append(...)
    ellipsis_index = indices.index(...)
    indices[ellipsis_index : ellipsis_index + 1] = [slice(None)] * (5 - len(indices))
    batch_size, channel_count, height, width = input.concrete_shape
    slices, channels, rows, columns = (
        range(length)[item] for item, length in zip(indices, input.concrete_shape, strict=True)
    )
    check_supported(len(slices) == batch_size, "it slices the batch, expected all of it")
    if any(item != slice(None) for item in indices[2:]):
        input.tracer.is_size_dependent = True
    output = lower_pad(
        input, [-columns.start, columns.stop - width, -rows.start, rows.stop - height]
    )
    if len(channels) != channel_count:
        attributes = {"start": channels.start, "length": len(channels)}
        output = output.append_layer("narrow", attributes, channel_count=len(channels))
    return input.create_view(output)


@register_lowering("narrow")
def lower_narrow(input: Image, dim: int, start: int, length: int) -> Image:
    start %= input.concrete_shape[dim]
    return lower_slice(input, (*[slice(None)] * (dim % 4), slice(start, start + length)))


@register_lowering("split")
def lower_split(input: Image, split_size_or_sections: Size, dim: int = 0) -> tuple[Image, ...]:
    parts = torch.empty(input.shape[dim], device="cpu").split(split_size_or_sections)
    lengths = [len(part) for part in parts]
    starts = itertools.accumulate(lengths[:-1], initial=0)
    return tuple(lower_narrow(input, dim, *span) for span in zip(starts, lengths, strict=True))


@register_lowering("chunk")
def lower_chunk(input: Image, chunks: int, dim: int = 0) -> tuple[Image, ...]:
    return lower_split(input, -(-input.shape[dim] // chunks), dim)
