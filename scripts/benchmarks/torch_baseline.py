#!/usr/bin/env python3
"""Measures the PyTorch baseline: the networks of torch_peer.py in each optimization mode.

    torch_baseline.py [--model dilated] [--batch 4] [--side 362] [--device cpu] [--infer]
                      [--modes MODE...]

Prints a JSON object with the seconds per slice of each mode, or null after a failure or timeout.
Each mode runs in a separate process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from torch_peer import MODELS, fold_batch_norm

MODES = ["script", "fp32", "fp32-nhwc", "fp32-compile", "bf16", "bf16-nhwc", "bf16-nhwc-compile"]
GRAPH_MODE = "bf16-nhwc-compile-graph"  # captures the entire step as a CUDA graph
ONNX_RUNTIME_MODE = "onnxruntime"  # the exported network in fp32; only for inference on a CPU
# By default glibc unmaps each freed activation; the page faults cost 25% of the step time.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
MIN_MEASUREMENT_SECONDS = 0.5


def capture_graph(run_step: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    """Return a function that launches `run_step` as a CUDA graph."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):  # compilation and autotuning are not permitted during capture
            run_step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = run_step()

    def launch_graph() -> torch.Tensor:
        graph.replay()
        return loss

    launch_graph.__dict__["captured_step"] = run_step  # keeps the graph's tensors allocated
    return launch_graph


def create_onnx_runtime_step(model: nn.Module, image: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Return a function that runs `model` on `image` in ONNX Runtime, with all optimizations."""
    import onnxruntime  # the other modes do not require it

    program = torch.onnx.export(model, (image,), input_names=["image"], dynamo=True, verbose=False)
    assert program is not None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        program.model_proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return lambda: torch.from_numpy(session.run(None, {"image": image.numpy()})[0]).mean()


def create_step_timer(args: argparse.Namespace, mode: str) -> Callable[[], float]:
    """Return a function that runs one step and returns its seconds per slice.

    The `script` mode uses PyTorch's defaults and anomaly detection.
    """
    torch.backends.cudnn.benchmark = mode != "script"
    torch.autograd.set_detect_anomaly(mode == "script")
    model = MODELS[args.model]().train(not args.infer)
    if args.infer and mode != "script":
        fold_batch_norm(model)
    memory_format = torch.channels_last if "nhwc" in mode else torch.contiguous_format
    model = model.to(args.device, memory_format=memory_format)
    forward_model = model
    if "compile" in mode:
        torch.compiler.reset()  # a second input shape would select slower dynamic-shape code
        forward_model = torch.compile(model)
    adam_options = {"fused": mode != "script", "capturable": mode == GRAPH_MODE}
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-6, **adam_options)
    shape = (args.batch_size, 1, args.height, args.width or args.height)
    image, target = torch.rand(2, *shape, device=args.device)

    def run_step() -> torch.Tensor:
        with torch.set_grad_enabled(not args.infer):
            with torch.autocast(args.device, torch.bfloat16, enabled="bf16" in mode):
                loss = nn.functional.mse_loss(forward_model(image).float(), target)
            if not args.infer:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return loss.detach()

    launch_step = capture_graph(run_step) if mode == GRAPH_MODE else run_step
    if mode == ONNX_RUNTIME_MODE:
        if not args.infer or args.device != "cpu":
            raise ValueError(f"mode {mode} requires --infer and --device cpu")
        launch_step = create_onnx_runtime_step(model, image)

    def time_step() -> float:
        start_time = time.perf_counter()
        launch_step().item()
        return (time.perf_counter() - start_time) / args.batch_size

    return time_step


def measure_mode(args: argparse.Namespace, mode: str) -> float:
    """Return the median seconds per slice of `mode`, excluding the warmup steps."""
    time_step = create_step_timer(args, mode)
    warmup_step_count, step_count = (5, 20) if args.device == "cuda" else (1, 3)
    timings = [time_step() for _ in range(warmup_step_count + step_count)]
    return statistics.median(timings[warmup_step_count:])


def serve_requests(parser: argparse.ArgumentParser) -> None:
    """Print the seconds per slice for each line of arguments on stdin; warm up when they change."""
    previous_request = None
    for request in sys.stdin:
        args = parser.parse_args(request.split())
        if request != previous_request:
            previous_request, time_step = request, create_step_timer(args, args.single_mode)
            time_step()
        timings = [time_step()]
        while sum(timings) * args.batch_size < MIN_MEASUREMENT_SECONDS:
            timings.append(time_step())
        print(statistics.median(timings), flush=True)


def get_environment(mode: str) -> dict[str, str]:
    return os.environ | ({} if mode == "script" else MALLOC_ENVIRONMENT)


def measure_in_subprocess(mode: str, timeout_seconds: float) -> float | None:
    command = [sys.executable, __file__, *sys.argv[1:], "--only", mode]
    try:
        output = subprocess.check_output(
            command, env=get_environment(mode), timeout=timeout_seconds
        )
    except subprocess.SubprocessError:
        return None
    return float(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=list(MODELS), default="dilated")
    parser.add_argument("--batch", dest="batch_size", type=int, default=4)
    parser.add_argument("--side", dest="height", type=int, default=362)
    parser.add_argument("--width", type=int, help="image width (default: --side)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--infer", action="store_true", help="measure only the forward pass")
    parser.add_argument(
        "--modes", nargs="+", choices=[*MODES, GRAPH_MODE, ONNX_RUNTIME_MODE], default=MODES
    )
    parser.add_argument("--timeout", type=float, default=150, help="timeout per mode, in seconds")
    parser.add_argument("--only", dest="single_mode", help=argparse.SUPPRESS)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve_requests(parser)
    elif args.single_mode:
        print(measure_mode(args, args.single_mode))
    else:
        print(json.dumps({mode: measure_in_subprocess(mode, args.timeout) for mode in args.modes}))


if __name__ == "__main__":
    main()
