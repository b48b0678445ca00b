"""The optional libraries that some built-in models need."""

from importlib.metadata import PackageNotFoundError, version

from funding_bt.errors import InputError

_EXTRAS = {"lightgbm": "gbm", "torch": "neural", "chronos-forecasting": "neural"}


def require(libraries: tuple[str, ...], model: str) -> None:
    """Refuse a model whose libraries are not installed, without importing them."""
    for library in libraries:
        try:
            version(library)
        except PackageNotFoundError:
            raise InputError(
                f"Model {model} needs {library}. In the checkout, run: "
                f"pip install '.[{_EXTRAS[library]}]'"
            ) from None
