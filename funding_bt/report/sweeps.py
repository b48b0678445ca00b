"""Telling the configurations of one model from models in their own right."""

from collections import defaultdict

from funding_bt.evaluation.matrices import ModelKey

FEWEST_IN_SWEEP = 3


def family(model: str) -> str:
    """A model's name without its options."""
    file, dot, rest = model.rpartition(".py:")
    return file + dot + rest.partition(":")[0]


def sweeps_of(model_keys: list[ModelKey]) -> list[list[ModelKey]]:
    """The configurations of each model that has several, its plainest first."""
    families = defaultdict(list)
    for model_key in model_keys:
        families[model_key.run, family(model_key.model)].append(model_key)
    swept = (own for own in families.values() if len(own) >= FEWEST_IN_SWEEP)
    return [sorted(own, key=lambda each: each.model.count("=")) for own in swept]


def featured(model_keys: list[ModelKey]) -> list[ModelKey]:
    """A sweep has a figure of its own. In the others its plainest configuration stands for it."""
    variants = {model_key for sweep in sweeps_of(model_keys) for model_key in sweep[1:]}
    return [model_key for model_key in model_keys if model_key not in variants]
