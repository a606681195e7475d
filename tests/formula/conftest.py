import pytest


@pytest.fixture(autouse=True)
def loose_bounds(monkeypatch):
    """These tests measure errors themselves. Those in tests/quantise hold the report's bounds to be tight."""
    monkeypatch.setattr("sheffer.quantise.assessment.EXHAUSTIVE_BITS", 14)
    monkeypatch.setattr("sheffer.quantise.assessment._ROUNDS", 2)
