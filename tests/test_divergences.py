import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, MultivariateNormal, kl_divergence

from metarl import categorical_kl, gaussian_kl


@given(st.integers(1, 6), st.integers(1, 5), st.integers(0, 1000))
def test_gaussian_terms_are_kls_with_the_other_part_held_equal(size, batch, seed):
    torch.manual_seed(seed)
    mu1, mu2 = torch.randn(2, batch, size).double()
    roots = torch.randn(2, batch, size, size).double()
    chol1, chol2 = torch.linalg.cholesky(roots @ roots.mT + 0.1 * torch.eye(size))

    def kl(mean, chol):
        p = MultivariateNormal(mu1, scale_tril=chol1)
        return kl_divergence(p, MultivariateNormal(mean, scale_tril=chol)).mean()

    torch.testing.assert_close(
        gaussian_kl(mu1, mu2, chol1, chol2), (kl(mu2, chol1), kl(mu1, chol2))
    )


@pytest.mark.parametrize("std", [1e-4, 0.5, 1e3])
def test_identical_gaussians_have_no_divergence(std):
    mean, chol = torch.ones(2, 3), std * torch.eye(3).expand(2, 3, 3)
    assert [float(x) for x in gaussian_kl(mean, mean, chol, chol)] == pytest.approx(
        [0, 0], abs=1e-6
    )


@given(st.integers(2, 8), st.integers(0, 1000))
def test_categorical_kl_matches_torch(size, seed):
    torch.manual_seed(seed)
    p, q = torch.randn(2, 3, size).double().softmax(-1)
    torch.testing.assert_close(categorical_kl(p, q), kl_divergence(Categorical(p), Categorical(q)))
    assert categorical_kl(p, p).tolist() == [0, 0, 0]


def test_categorical_kl_at_zero_probabilities():
    p = torch.tensor([[0.0, 1.0], [0.0, 1.0]], requires_grad=True)
    q = torch.tensor([[0.5, 0.5], [0.0, 1.0]], requires_grad=True)
    kl = categorical_kl(p, q)
    kl.sum().backward()
    assert kl.tolist() == pytest.approx([0.693147, 0])
    assert p.grad.isfinite().all() and q.grad.isfinite().all()
    assert categorical_kl(q[:1], p[:1]).item() == torch.inf
