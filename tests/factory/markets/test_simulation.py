import numpy as np
import pytest

from assay.factory.markets.simulation import Edge
from support import noise


def steps(bars):
    return np.log(bars.close / bars.open)


def autocorrelation(x):
    return np.corrcoef(x[1:], x[:-1])[0, 1]


A6, A3 = 0.5 ** (1 / 6), 0.5 ** (1 / 3)


@pytest.mark.parametrize(
    ("edge", "expected"),
    [
        (None, 0.0),
        (Edge("momentum", 6, 0.6), A6 * 0.36 / 1.36),
        (Edge("reversion", 3, 1.0), -(1 - A3) / 2),
    ],
)
def test_an_edge_has_the_autocorrelation_of_its_model_until_it_ends(edge, expected):
    x = steps(noise(days=4000, edge=edge, edge_days=2000))
    assert autocorrelation(x[:48_000]) == pytest.approx(expected, abs=0.02)
    assert autocorrelation(x[48_000:]) == pytest.approx(0, abs=0.02)
    assert x[48_000:].std() * 8760**0.5 == pytest.approx(0.6, rel=0.02)


def test_a_longer_market_begins_with_the_bars_of_a_shorter_one():
    edge = Edge("momentum", 6, 0.6)
    assert noise(days=9, edge=edge)[:120].digest() == noise(days=5, edge=edge).digest()


def test_high_and_low_enclose_each_bar():
    bars = noise()
    assert (bars.high >= np.maximum(bars.open, bars.close)).all()
    assert (bars.low <= np.minimum(bars.open, bars.close)).all()
