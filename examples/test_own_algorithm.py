"""Holding an algorithm of your own to Canter's contract: run `pytest` in this folder."""

import pytest
from own_algorithm import ExpectedSarsa

from canter.testing import contract


@pytest.mark.parametrize("check", contract(ExpectedSarsa), ids=str)
def test_the_contract(check):
    check()
