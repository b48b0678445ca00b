"""Who is best, and who cannot be told apart from the best, in plain words."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from funding_bt.errors import counted, listing
from funding_bt.evaluation.comparison import ComparisonResults
from funding_bt.evaluation.sums import SPEC_KEYS
from funding_bt.report.leaderboard import Row, key_label
from funding_bt.report.sweeps import FEWEST_IN_SWEEP, family

LOSS_NAMES = {"crps": "CRPS", "squared": "RMSE", "absolute": "MAE"}


def place_of(row: Row) -> str:
    """A group's name, as in `gate, horizon 24h`."""
    keys = (key for key in ("venue", "symbol", *SPEC_KEYS) if row.get(key))
    return ", ".join(key_label(key, row[key]) for key in keys)


def labelled_place(row: Row) -> str:
    return place_of(row) + " (SIMULATED data)" * bool(row["simulated"])


def verdict(findings: ComparisonResults) -> list[str]:
    """A few sentences for each group."""
    groups = groupby(findings.tables["models"].to_dicts(), labelled_place)
    return [f"{place}: {' '.join(_sentences(findings, list(rows)))}" for place, rows in groups]


def _sentences(findings: ComparisonResults, rows: list[dict[str, Any]]) -> Iterator[str]:
    ranked, loss = [row for row in rows if row["rank"]], LOSS_NAMES[findings.design.loss]
    if not ranked:
        yield "no target is common to the models, so none can be called best."
        return
    best, *others = ranked
    targets, most = counted(best["n"], "target"), max(row["forecasts"] for row in rows)
    targets = targets if most == best["n"] else f"{best['n']:,} of {most:,} targets"
    confidence = f"{100 * (1 - findings.design.level):g}% confidence"
    lowest = min(ranked, key=lambda row: row["loss_bp"])
    rivals = [row["model"] for row in others if row["in_set"]]
    if not others:
        yield f"{best['model']} is the only ranked model, on {targets}."
    elif best["in_set"] is None:
        yield f"{best['model']} leads by {loss} on {targets}."
        yield "They span too few days to tell whether that is chance."
    elif not best["in_set"]:
        yield f"no model is clearly best on {targets}. {best['model']} leads by {loss} skill, where"
        yield f"each contract counts alike, but {_in_brief(rivals)} beat it on the mean {loss}."
    else:
        yield f"{best['model']} is best by {loss} on {targets}."
        if lowest["loss_bp"] < best["loss_bp"]:
            yield f"That is by skill; {lowest['model']} has the lowest mean {loss}."
        if rivals:
            yield f"At {confidence} it cannot be told apart from {_in_brief(rivals)}."
        else:
            yield f"At {confidence} it beats every other ranked model."
    if unranked := [row["model"] for row in rows if not row["rank"]]:
        yield f"Not compared, for too few forecasts: {_in_brief(unranked)}."


def _in_brief(models: list[str]) -> str:
    families = defaultdict(list)
    for model in models:
        families[family(model)].append(model)
    return listing(
        f"{len(own)} configurations of {name}" if len(own) >= FEWEST_IN_SWEEP else ", ".join(own)
        for name, own in families.items()
    )
