"""The PyTorch baselines of scripts/bench, and the reporting of failed measurements."""

import baseline_client
import cpu_benchmark
import cpu_cases
import numpy as np
import pytest
import torch
import torch_peer
from safetensors.torch import load_file


def test_baseline_unet_reproduces_published_output(test_data):
    model = torch_peer.UNet().eval()
    model.load_state_dict(load_file(test_data / "unet/lodopab_fbpunet.safetensors"))
    image, expected = (
        torch.from_numpy(np.load(test_data / f"lodopab-slice/{name}.npy")).view(1, 1, 362, 362)
        for name in ("odl_fbp", "unet_output")
    )
    with torch.no_grad():
        torch.testing.assert_close(model(image), expected)


@pytest.mark.parametrize("model_name", torch_peer.MODELS)
def test_batch_norm_folding_preserves_output(model_name):
    torch.manual_seed(0)
    model = torch_peer.MODELS[model_name]()
    image = torch.rand(2, 1, 37, 45)
    with torch.no_grad():
        model(image)  # updates the running statistics
        expected = model.eval()(image)
        torch_peer.fold_batch_norm(model)
        torch.testing.assert_close(model(image), expected)


def test_timed_out_mode_is_retried_and_reported(capfd):
    client = baseline_client.BaselineClient(thread_count=1, slice_timeout_seconds=0.01)
    assert client.rank_modes(cpu_cases.Case("unet", 1), ["fp32"]) == []
    assert capfd.readouterr().err.count("fp32 returned no timing") == 2
    failed_cases = [failure.split(" (")[0] for failure in client.failures]
    assert failed_cases == ["fp32 on train/unet/362x362/batch1"]


def test_geometric_mean_requires_all_pytorch_rows_and_ignores_onnx_runtime(capsys):
    speed_ratios = {row.name: 100.0 for row in cpu_cases.list_matrix_rows()}
    speed_ratios |= {str(case): (2, 8)[i % 2] for i, case in enumerate(cpu_cases.MATRIX_CASES)}
    cpu_benchmark.print_geometric_mean(speed_ratios)
    assert capsys.readouterr().out.endswith("| 4.00 |\n")
    del speed_ratios[str(cpu_cases.MATRIX_CASES[0])]
    cpu_benchmark.print_geometric_mean(speed_ratios)
    assert capsys.readouterr().out == ""
