"""The engines of one compiled module, one per workload, within one memory budget."""

import re
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor

from . import _C
from .layer_graph import Trace

MAX_PLAN_COUNT = 32
MAX_IDLE_ENGINE_COUNT = 1  # besides the running one, that keep their memory
DEFAULT_BUDGET_FRACTION = 0.75  # of the available memory; the loop's other modules need the rest


@dataclass(eq=False)
class CachedEngine:
    engine: _C.Engine
    batch_size: int
    packed_tensors: list[tuple[Tensor, Tensor]]  # a contiguous copy, and its strided source
    pending_contexts: weakref.WeakSet[_C.ForwardContext] = field(default_factory=weakref.WeakSet)


def query_available_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return _C.query_available_host_bytes()
    return torch.cuda.mem_get_info(device)[0]


@contextmanager
def enter_default_stream(device: torch.device) -> Iterator[None]:
    """The engine is ordered with the default stream; order that with the current one."""
    if device.type != "cuda":
        yield
        return
    current_stream = torch.cuda.current_stream(device)
    default_stream = torch.cuda.default_stream(device)
    default_stream.wait_stream(current_stream)
    try:
        with torch.cuda.device(device), torch.cuda.stream(default_stream):
            yield
    finally:
        current_stream.wait_stream(default_stream)


def disable_tf32(device: torch.device) -> AbstractContextManager[object]:
    """A new engine compares its kernels with LibTorch's convolutions, which must be precise."""
    if device.type != "cuda":
        return nullcontext()
    cudnn = torch.backends.cudnn
    return cudnn.flags(cudnn.enabled, deterministic=cudnn.deterministic, allow_tf32=False)


def record_current_stream(*tensors: Tensor | None) -> None:
    """Declare that tensors allocated on the default stream are used on the current one."""
    for tensor in tensors:
        if tensor is not None and tensor.is_cuda:
            tensor.record_stream(torch.cuda.current_stream(tensor.device))


class EngineCache:
    """Keeps the plans of recent workloads, and frees their memory as the budget requires."""

    def __init__(self, budget_bytes: int | None) -> None:
        self.requested_budget_bytes = budget_bytes
        self.budget_bytes = 0
        self.lock = threading.RLock()
        self.entries: OrderedDict[Hashable, CachedEngine] = OrderedDict()  # by last use
        self.state_key: Hashable = None
        self.gradient_buffer = torch.empty(0)
        self.packed_copies: dict[int, Tensor] = {}  # by the ID of a strided tensor

    @contextmanager
    def enter_device(self, device: torch.device) -> Iterator[None]:
        with self.lock, enter_default_stream(device), torch.autocast(device.type, enabled=False):
            try:
                yield
            except _C.MemoryError as error:
                message = re.sub(r"`--set memory.budget=(\w+)`", r'memory_budget="\1"', str(error))
                raise MemoryError(message) from None

    def bind_state(self, tensors: list[Tensor]) -> bool:
        """Discard all engines and return True if a tensor was replaced, as by Module.to()."""
        state_key = tuple((id(tensor), tensor.data_ptr(), tensor.stride()) for tensor in tensors)
        if state_key == self.state_key:
            return False
        for entry in self.entries.values():
            entry.engine.release_memory()
        self.entries.clear()
        self.packed_copies.clear()
        self.gradient_buffer = torch.empty(0)
        self.state_key = state_key
        return True

    def get_engine(
        self, trace: Trace, images: Tensor, is_training: bool, use_bf16: bool
    ) -> CachedEngine:
        """Return an engine for `images`, with the current weights. Smaller batches reuse a plan."""
        options = (is_training, use_bf16, torch.backends.cudnn.deterministic)
        tensor_ids = tuple(map(id, trace.tensors.values()))
        key = (trace.layers_text, tensor_ids, images.shape[1:], torch.get_num_threads(), options)
        entry = self.entries.get(key)
        if entry is None or entry.batch_size < len(images):
            for other in self.entries.values():
                if other is entry or not other.pending_contexts:
                    other.engine.release_memory()
            # The engine's tensors outlive the call.
            with torch.inference_mode(False), disable_tf32(images.device):
                entry = self.entries[key] = self.create_engine(trace, images, *options)
        self.entries.move_to_end(key)
        if len(self.entries) > MAX_PLAN_COUNT:
            self.entries.popitem(last=False)[1].engine.release_memory()
        for packed_tensor, source in entry.packed_tensors:
            packed_tensor.copy_(source.detach())
        return entry

    def create_engine(
        self,
        trace: Trace,
        images: Tensor,
        is_training: bool,
        use_bf16: bool,
        is_deterministic: bool,
    ) -> CachedEngine:
        state, packed_tensors = {}, []
        for name, tensor in trace.tensors.items():
            if tensor.device != images.device:
                raise RuntimeError(f"`{name}` is on {tensor.device}, expected {images.device}")
            state[name] = tensor
            if not tensor.is_contiguous():
                copy = self.packed_copies.setdefault(id(tensor), tensor.detach().contiguous())
                packed_tensors.append((copy, tensor))
                state[name] = copy
        parameter_count = trace.graph.count_parameters()
        if len(self.gradient_buffer) < parameter_count:
            self.gradient_buffer = torch.zeros(
                parameter_count, dtype=torch.float32, device=images.device
            )
        if images.is_cuda:
            torch.cuda.empty_cache()  # the engine allocates outside PyTorch's cache
        available_bytes = query_available_bytes(images.device) + self.count_resident_bytes()
        self.budget_bytes = min(
            self.requested_budget_bytes or int(DEFAULT_BUDGET_FRACTION * available_bytes),
            available_bytes,
        )
        batch_size, _, height, width = images.shape
        engine = _C.Engine(
            trace.graph,
            state,
            self.gradient_buffer[:parameter_count],
            batch_size,
            height,
            width,
            is_training,
            images.requires_grad,
            use_bf16,
            is_deterministic,
            self.budget_bytes,
        )
        return CachedEngine(engine, batch_size, packed_tensors)

    def count_resident_bytes(self) -> int:
        return sum(entry.engine.get_resident_bytes() for entry in self.entries.values())

    def reserve_memory(self, entry: CachedEngine) -> int:
        """Free other engines until `entry` fits the budget. Return the bytes that then remain."""
        spare_bytes = self.budget_bytes - entry.engine.get_peak_bytes()
        idle_count = 0
        for other in reversed(self.entries.values()):
            resident_bytes = other.engine.get_resident_bytes()
            if other is entry or resident_bytes == 0:
                continue
            is_idle = not other.pending_contexts
            idle_count += is_idle
            if resident_bytes > spare_bytes or (is_idle and idle_count > MAX_IDLE_ENGINE_COUNT):
                other.engine.release_memory()
            else:
                spare_bytes -= resident_bytes
        return spare_bytes

    def run_inference(self, entry: CachedEngine, images: Tensor) -> Tensor:
        self.reserve_memory(entry)
        return entry.engine.run_inference(images)

    def run_forward(
        self, entry: CachedEngine, trace: Trace, images: Tensor, input_requires_grad: bool
    ) -> tuple[Tensor, _C.ForwardContext]:
        spare_bytes = self.reserve_memory(entry)
        # An additional arena is optional, so it must not exhaust the device.
        if entry.pending_contexts:
            spare_bytes = min(spare_bytes, query_available_bytes(images.device) // 2)
        output, context = entry.engine.forward(
            images, input_requires_grad, trace.frozen_norm_names, spare_bytes
        )
        entry.pending_contexts.add(context)
        return output, context

    def run_backward(
        self, entry: CachedEngine, context: _C.ForwardContext, images: Tensor, grad_output: Tensor
    ) -> tuple[Tensor | None, dict[str, Tensor]]:
        """The parameters' gradients are valid until the next call."""
        self.reserve_memory(entry)
        entry.pending_contexts.discard(context)
        try:
            return entry.engine.backward(context, images, grad_output)
        finally:
            if entry not in self.entries.values():
                entry.engine.release_memory()
