"""The workloads of cpu_benchmark.py, and the baseline modes that each is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch_baseline

FP32_MODES = ("fp32", "fp32-nhwc", "fp32-compile")
AVX2_ENVIRONMENT = {
    "DENOISE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
SLICE_PIXEL_COUNT = 362**2


@dataclass(frozen=True)
class Case:
    model_name: str
    batch_size: int = 4
    height: int = 362
    width: int = 362
    is_inference: bool = False
    is_avx2: bool = False

    def __str__(self) -> str:
        task = "infer" if self.is_inference else "train"
        image_size = f"{self.height}x{self.width}"
        suffix = "/avx2" * self.is_avx2
        return f"{task}/{self.model_name}/{image_size}/batch{self.batch_size}{suffix}"

    def get_pixel_count(self) -> int:
        return self.batch_size * self.height * self.width

    def get_ranking_case(self) -> "Case":
        """Return the case on which to rank PyTorch's modes: one slice, if this case is large."""
        if self.get_pixel_count() <= 512**2:
            return self
        return replace(self, batch_size=1, height=362, width=362)


class Row(NamedTuple):
    """One row of the table, whose baseline is the fastest of `modes`."""

    name: str
    case: Case
    modes: tuple[str, ...]


# Each preset, at the shapes that it is typically used with.
MATRIX_CASES = (
    Case("dilated", 4),
    Case("dilated", 16, 64, 64),
    Case("hourglass", 16, 36, 36),
    Case("unet", 4),
    Case("dncnn", 4, 128, 128),
    Case("red-cnn", 8, 64, 64),
    Case("dilated", 2, is_inference=True),
    Case("hourglass", 1, 512, 512, is_inference=True),
)


def list_fp32_rows(case: Case) -> Iterator[Row]:
    yield Row(str(case), case, FP32_MODES)
    if case.is_inference:
        yield Row(f"{case}/onnxruntime", case, (torch_baseline.ONNX_RUNTIME_MODE,))


def list_matrix_rows() -> Iterator[Row]:
    for case in MATRIX_CASES:
        yield from list_fp32_rows(case)


def list_network_rows() -> Iterator[Row]:
    """Yield the rows of the matrix, followed by other shapes, precisions and instruction sets."""
    yield from list_matrix_rows()
    cases = [Case("dilated", 1, is_avx2=True)]
    for model_name in ("dilated", "dilated-classic"):
        slice_case = Case(model_name)
        yield Row(f"{slice_case}/any-precision", slice_case, tuple(torch_baseline.MODES))
        cases += [slice_case, Case(model_name, is_inference=True)]
        for shapes, batch_sizes in [
            ([(64, 64), (80, 80)], (6, 32)),
            ([(301, 417), (512, 512)], (1, 4)),
        ]:
            cases += [
                Case(model_name, batch_size, *shape)
                for shape in shapes
                for batch_size in batch_sizes
            ]
    for case in [*cases, Case("dncnn", 1)]:
        if case not in MATRIX_CASES:
            yield from list_fp32_rows(case)
