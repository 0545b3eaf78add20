"""Solved layers and axes, on features that are dead, few or not finite."""

import pytest
import torch

import lonas
from lonas.network.regression import principal_axes, ridge, ridge_head


@pytest.mark.parametrize(("rows", "live"), [(40, 300), (200, 20), (1, 10), (30, 0)])
def test_dead_channels_and_few_rows(rows, live):
    features, generator = torch.zeros(rows, 960), torch.Generator().manual_seed(0)
    features[:, torch.randperm(960, generator=generator)[:live]] = torch.rand(rows, live, generator=generator)
    mean, axes = principal_axes(features, 128)
    centred, directions = features - mean, torch.nn.functional.normalize(axes, dim=0)
    assert axes.shape == (960, 128)
    torch.testing.assert_close(centred @ directions @ directions.T, centred, atol=1e-4, rtol=0)
    assert all(each.isfinite().all() for each in ridge_head(features, torch.arange(rows) % 2, 2))


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e30])
def test_features_that_are_not_finite_are_refused(value):
    (features := torch.eye(6))[2, 3] = value
    for solve in (lambda: principal_axes(features, 2), lambda: ridge(features, torch.ones(6, 1), 1)):
        with pytest.raises(lonas.LonasError, match="not finite"):
            solve()
