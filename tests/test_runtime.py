"""The choice of a device, on machines that are played by stand-ins for torch and nvidia-smi."""

from pathlib import Path

import pytest
import torch

from acnegrade import runtime
from acnegrade.errors import UserError
from acnegrade.runtime import gpu_fault, has_kernels
from fake_gpu import fake_gpu

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def play(name, driver, capability=None, cuda="13.0"):
        """Without a `capability`, torch sees no GPU."""
        tool = tmp_path / "nvidia-smi"
        tool.write_text(f"#!/bin/sh\necho '{name}, {driver}'\n")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: name)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
        forget()

    def forget():
        gpu_fault.cache_clear()
        runtime._usable.cache_clear()

    yield play
    forget()


def device(asked):
    return runtime.Runtime(Path(), asked, torch.get_num_threads()).torch_device().type


@pytest.mark.parametrize(
    ("capability", "runs"), [(60, False), (70, False), (75, True), (89, True), (130, True)]
)
def test_which_gpus_a_build_has_kernels_for(capability, runs):
    assert has_kernels(capability, CUDA_13) == runs


@pytest.mark.parametrize(
    ("played", "said"),
    [
        (("Tesla V100", "580.65.06", (7, 0)), "no kernels for the Tesla V100. .*cu126"),
        (("NVIDIA A100", "550.54.15"), "needs NVIDIA's driver 580, and .* has 550. .*cu126"),
        (("NVIDIA A100", "470.82.01"), "has 470. Update the driver."),
        (("NVIDIA A100", "580.65.06", None, None), "is for the CPU"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_the_remedy(machine, capsys, played, said):
    machine(*played)
    assert [device("auto"), device("auto")] == ["cpu", "cpu"]
    assert "".join(capsys.readouterr()).count("computing on the CPU, because") == 1
    with pytest.raises(UserError, match=said):
        device("cuda")


def test_a_working_gpu_is_taken_and_a_hidden_one_is_passed_over(machine, monkeypatch, capsys):
    machine("NVIDIA L4", "580.65.06", (8, 9))
    assert device("auto") == "cuda"
    machine("NVIDIA L4", "580.65.06")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device("auto") == "cpu"
    assert not any(capsys.readouterr())


def test_apples_gpu_is_used_only_when_asked_for(machine, monkeypatch):
    machine("none", "")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="`device: mps`, but torch finds no GPU"):
        device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (device("mps"), device("auto")) == ("mps", "cpu")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda there: torch.zeros(2, dtype=torch.float64).to(there.device), "float64"),
        (lambda there: there.to(memory_format=torch.channels_last), "Channels-last"),
        (lambda there: there.exp() + torch.ones(2), "two devices"),
        (lambda there: there[0].numpy(), "cannot become an array"),
    ],
)
def test_the_fake_gpu_refuses_each_mistake(mistake, said):
    with fake_gpu(), pytest.raises((TypeError, RuntimeError), match=said):
        mistake(torch.ones(1, 2, 2, 2, device="mps"))
