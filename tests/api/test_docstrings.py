"""Every public name says what it does, and its example runs."""

import doctest
import inspect

import polars as pl
import pytest

import funding_bt

NAMES = [name for name in funding_bt.__all__ if name != "__version__"]
ERRORS = ("FetchError", "RunError")


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ERRORS])
def test_the_example_runs(name):
    names = {"funding_bt": funding_bt, "pl": pl}
    found = doctest.DocTestFinder().find(getattr(funding_bt, name), name, globs=names)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in found]
    assert sum(result.attempted for result in results) > 0, f"{name} has no example"
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("name", [n for n in NAMES if inspect.isfunction(getattr(funding_bt, n))])
def test_every_parameter_is_described(name):
    function = getattr(funding_bt, name)
    described = function.__doc__.partition("Parameters\n")[2]
    assert [each for each in inspect.signature(function).parameters if each not in described] == []
