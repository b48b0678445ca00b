"""Telling the configurations of one model from models in their own right."""

from collections import defaultdict

from funding_bt.evaluation.panels import Entrant

FEWEST_IN_SWEEP = 3


def family(model: str) -> str:
    """A model's name without its options."""
    file, dot, rest = model.rpartition(".py:")
    return file + dot + rest.partition(":")[0]


def sweeps_of(entrants: list[Entrant]) -> list[list[Entrant]]:
    """The configurations of each model that has several, its plainest first."""
    families = defaultdict(list)
    for entrant in entrants:
        families[entrant.run, family(entrant.model)].append(entrant)
    swept = (own for own in families.values() if len(own) >= FEWEST_IN_SWEEP)
    return [sorted(own, key=lambda each: each.model.count("=")) for own in swept]


def featured(entrants: list[Entrant]) -> list[Entrant]:
    """A sweep has a figure of its own. In the others its plainest configuration stands for it."""
    variants = {entrant for sweep in sweeps_of(entrants) for entrant in sweep[1:]}
    return [entrant for entrant in entrants if entrant not in variants]
