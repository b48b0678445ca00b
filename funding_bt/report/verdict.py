"""Which model is best, and which cannot be told apart from it, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from funding_bt.errors import counted, listing
from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.cohorts import Cohort
from funding_bt.evaluation.comparison import ComparisonResults
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.skill import TRAILING
from funding_bt.report.labels import LOSS_NAMES, SIMULATED, Row, cohort_label
from funding_bt.report.leaderboard import LEAK, NOMINAL
from funding_bt.report.sweeps import FEWEST_IN_SWEEP, family


def verdict(results: ComparisonResults) -> list[str]:
    """Return a paragraph for each cohort, which opens with its name and a colon."""
    paragraphs = []
    for cohort, group in groupby(results.tables["models"].to_dicts(), Cohort.of_row):
        rows = list(group)
        sentences = [*_sentences(results.design, rows), *_missing_baselines(results, cohort)]
        label = cohort_label(rows[0]) + SIMULATED * cohort.simulated
        paragraphs.append(f"{label}: {' '.join(sentences)}")
    return paragraphs


def _sentences(design: Design, rows: Sequence[Row]) -> Iterator[str]:
    if ranked := [row for row in rows if row["rank"]]:
        yield from _ranking(design, ranked, max(row["forecasts"] for row in rows))
        yield from _remarks_on_leader(ranked[0])
    else:
        yield "no target is common to the models, so none can be called best."
    for row in rows:
        if row["likely_leak"]:
            yield f"{row['model']} is a likely leak. {LEAK}"
    if ranked and (unranked := [row["model"] for row in rows if not row["rank"]]):
        yield f"Not ranked, for too few forecasts: {_in_brief(unranked)}."


def _ranking(design: Design, ranked: Sequence[Row], most_targets: int) -> Iterator[str]:
    (best, *others), loss = ranked, LOSS_NAMES[design.loss]
    targets = counted(best["n"], "target")
    targets = targets if most_targets == best["n"] else f"{best['n']:,} of {most_targets:,} targets"
    confidence = f"{100 * (1 - design.level):g}% confidence"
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


def _remarks_on_leader(best: Row) -> Iterator[str]:
    """Say how the leader does against a trailing mean, and whether its bands can be trusted."""
    if best["skill_trailing"] is not None and best["model"].split(" (")[0] != TRAILING:
        yield f"Its skill against {TRAILING} is {best['skill_trailing']:z.1%}."
    if best["miscalibrated"]:
        covers = [100 * best[f"pit_cover_{level}"] for level in LEVELS]
        worst = max((cover - level for cover, level in zip(covers, LEVELS, strict=True)), key=abs)
        held = "/".join(f"{cover:.0f}" for cover in covers)
        yield (
            f"But {best['model']} is miscalibrated, and too {'sure' if worst < 0 else 'vague'}: "
            f"its {NOMINAL}% bands held {held}% of outcomes."
        )


def _missing_baselines(results: ComparisonResults, cohort: Cohort) -> Iterator[str]:
    """Say so if a baseline that was asked for is not among a cohort's models."""
    if (timeline := results.timelines.get(cohort)) is None:
        return
    asked = results.design.baselines
    if missing := [text for text in asked if not results.named(text, timeline.model_keys)]:
        used = listing(map(results.name, results.baselines(timeline)))
        yield f"The tests are against {used}, as {listing(missing)} has no rank here."


def _in_brief(models: list[str]) -> str:
    """List models, with the many configurations of one as a count."""
    families = defaultdict(list)
    for model in models:
        families[family(model)].append(model)
    return listing(
        f"{len(each)} configurations of {name}" if len(each) >= FEWEST_IN_SWEEP else ", ".join(each)
        for name, each in families.items()
    )
