import pytest
import torch

import lonas
from lonas.runtime.hardware import choose_device


@pytest.mark.parametrize(
    ("capability", "built_for", "usable"),
    [
        ((6, 1), ["sm_75", "sm_80", "compute_120"], False),
        ((8, 9), ["sm_75", "sm_86"], True),
        ((12, 0), ["sm_80", "sm_90a"], False),
        ((12, 0), ["sm_80", "compute_90"], True),
        ((9, 0), ["gfx90a"], True),
    ],
)
def test_a_card_without_kernels_is_passed_over(monkeypatch, caplog, capability, built_for, usable):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"card {capability}")
    assert choose_device().type == ("cuda" if usable else "cpu")
    assert (f"no kernels for the card {capability}" in caplog.text) != usable
    if not usable:
        with pytest.raises(lonas.LonasError, match="no kernels"):
            choose_device("cuda")
