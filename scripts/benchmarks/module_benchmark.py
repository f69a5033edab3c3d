#!/usr/bin/env python3
"""Measures training loops that use denoise_train.compile, on the CPU. Prints lines of JSON.

speed   The step time of published networks, beside that of PyTorch's fp32 modes
memory  The peak memory and the step time of dilated-classic, on slices of 362 x 362 pixels
"""

import argparse
import copy
import ctypes
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import denoise_train
import published_networks
import torch
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1]))

from torch_peer import DilatedNet

NETWORK_NAMES = ("unet", "red-cnn", "dncnn", "cyclegan")
MODES: dict[str, Callable[[nn.Module], nn.Module]] = {
    "fp32": lambda network: network,
    "fp32-nhwc": lambda network: network.to(memory_format=torch.channels_last),
    "fp32-compile": torch.compile,
    "denoise-train": denoise_train.compile,
}


def create_networks(name: str, dncnn_path: Path | None) -> list[nn.Module]:
    if name == "cyclegan":
        return [published_networks.create_resnet_generator() for _ in range(2)]
    if name == "dncnn":
        return [published_networks.DnCnn(dncnn_path)]
    return [published_networks.UNet() if name == "unet" else published_networks.RedCnn()]


def create_step_timer(networks: list[nn.Module], batch_size: int, side: int) -> Callable[[], float]:
    """Return a function that runs one step with Adam, and returns its duration in seconds."""
    parameters = [parameter for network in networks for parameter in network.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=1e-5)
    inputs, targets = torch.rand(2, batch_size, 1, side, side)

    def time_step() -> float:
        start_time = time.perf_counter()
        optimizer.zero_grad()
        published_networks.compute_loss(networks, inputs, targets).backward()
        optimizer.step()
        return time.perf_counter() - start_time

    return time_step


def disable_heap_trimming() -> None:
    """glibc otherwise unmaps and refaults every activation, which slows PyTorch down."""
    trim_threshold_option, max_mapping_count_option = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold_option, -1)
    ctypes.CDLL(None).mallopt(max_mapping_count_option, 0)


def measure_speed(arguments: argparse.Namespace) -> None:
    disable_heap_trimming()
    for name in arguments.networks:
        networks = create_networks(name, arguments.dncnn_weights)
        timers = {
            mode: create_step_timer(
                [MODES[mode](copy.deepcopy(network)) for network in networks],
                arguments.batch,
                arguments.side,
            )
            for mode in [*arguments.modes, "denoise-train"]
        }
        # The modes alternate, so that a drift of the machine's speed affects all of them.
        rounds = [[timer() for timer in timers.values()] for _ in range(1 + arguments.steps)]
        seconds = dict(zip(timers, map(min, zip(*rounds[1:], strict=True)), strict=True))
        result = {"network": name, "seconds": seconds}
        if arguments.modes:
            baseline_seconds = min(seconds[mode] for mode in arguments.modes)
            result["speedup"] = baseline_seconds / seconds["denoise-train"]
        print(json.dumps(result), flush=True)


def read_status_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_memory(arguments: argparse.Namespace) -> None:
    baseline_bytes = read_status_bytes("VmRSS")  # after the imports
    network = denoise_train.compile(DilatedNet(True), memory_budget=arguments.budget)
    time_step = create_step_timer([network], arguments.batch, arguments.side)
    durations = [time_step() for _ in range(1 + arguments.steps)]
    result = {
        "seconds_per_slice": statistics.median(durations[1:] or durations) / arguments.batch,
        "peak_mib_above_interpreter": (read_status_bytes("VmHWM") - baseline_bytes) / 2**20,
    }
    print(json.dumps(result))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    speed, memory = commands.add_parser("speed"), commands.add_parser("memory")
    for command, batch_size, side in ((speed, 8, 128), (memory, 64, 362)):
        command.add_argument("--batch", type=int, default=batch_size)
        command.add_argument("--side", type=int, default=side)
        command.add_argument("--steps", type=int, default=2, help="after one warm-up step")
    speed.add_argument("--networks", nargs="+", choices=NETWORK_NAMES, default=NETWORK_NAMES)
    speed.add_argument("--modes", nargs="*", choices=[*MODES][:-1], default=["fp32", "fp32-nhwc"])
    speed.add_argument("--dncnn-weights", type=Path, help="KAIR's dncnn_25.pth")
    speed.set_defaults(measure=measure_speed)
    memory.add_argument("--budget", help="such as 2GiB; default: the available memory")
    memory.set_defaults(measure=measure_memory)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
