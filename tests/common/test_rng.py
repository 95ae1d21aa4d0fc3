from scipy import stats

from relayloop.common.rng import KeyedRng


def test_beta_draws_follow_the_beta_distribution():
    rng = KeyedRng("test")
    samples = [rng.beta(9, 3) for _ in range(2000)]
    assert stats.kstest(samples, stats.beta(9, 3).cdf).pvalue > 0.01
