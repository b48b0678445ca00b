"""Models by name, and the `name:key=value,…` text that chooses and labels one."""

from funding_bt.config import convert
from funding_bt.errors import InputError, unknown
from funding_bt.models.adaptive.model import Adaptive
from funding_bt.models.baselines import Ewma, Interest, Last, Running
from funding_bt.models.interface import DEFAULT_WINDOW, Model
from funding_bt.models.ou import Ou
from funding_bt.models.proxies import Attention, Recurrent

MODELS: dict[str, type[Model]] = {
    "last": Last,
    "interest": Interest,
    "ewma": Ewma,
    "ou": Ou,
    "recurrent": Recurrent,
    "attention": Attention,
    "adaptive": Adaptive,
    "running": Running,
}
# `running` has nothing to go on unless an origin lies inside an interval.
DEFAULT_MODELS = tuple(name for name in MODELS if name != "running")


def build_model(text: str, window: str = DEFAULT_WINDOW) -> Model:
    """The model that `text` names. `window` applies unless the text gives its own."""
    name, _, listed = text.partition(":")
    if name not in MODELS:
        if "," in name:
            raise InputError(f"{text!r} names several models. Repeat --model for each.")
        raise unknown("model", name, MODELS)
    options: dict[str, str] = {}
    for option in filter(None, listed.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or key in options:
            raise InputError(
                f"Cannot read {option!r} in model {text!r}. "
                "Give each option once, as in ou:shrink=false,window=72h."
            )
        options[key] = value
    return convert({"window": window} | options, MODELS[name], f"model {text!r}")
