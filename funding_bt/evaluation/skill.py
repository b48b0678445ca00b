"""Skill: how much a model cuts a baseline's loss, with each contract counting alike.

It is 1 less the geometric mean, over contracts, of the model's loss as a share of the baseline's.
docs/scores.md gives the reasons for the two guards here.
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from funding_bt.evaluation.matrices import SPEC_KEYS

BASELINE = "last"  # unless a run or its reader names another
TRAILING = "trailing"  # the harder rival over a horizon

QUIET_LOSS = 0.05e-4 / 8  # for each hour: 0.05 bp for an 8-hour settlement
QUIET_MOVES, QUIET_TARGETS_A_MOVE = 4, 10
LEAST_RATIO = 0.01
_NO_LOSS = 1e-12  # a mean loss below this is floating-point error

Baselines = Mapping[str, str]  # the name of each run's baseline, by the run's label


class Skill(NamedTuple):
    """A column of the leaderboard: `loss` against `rival`'s, whose mean is taken to `power`."""

    name: str
    loss: str
    rival: str
    power: float = 1

    @property
    def columns(self) -> tuple[str, str]:
        """Name the sums of the model's loss and the rival's, on the targets that both forecast."""
        return f"{self.name}_loss", f"{self.name}_rival_loss"


SKILLS = (
    Skill("skill", "crps", "baseline"),
    Skill("skill_rmse", "squared", "baseline", 0.5),
    Skill("skill_trailing", "crps", "trailing"),
)
PAIRED_TOTALS = [*(name for skill in SKILLS for name in skill.columns), "activity", "active_hours"]


def with_paired_losses(sums: pl.DataFrame, baselines: Baselines) -> pl.DataFrame:
    """Add the name of each row's `baseline`, and `PAIRED_TOTALS`, to sums with numbered cells.

    Where several runs ask one question, the first of them names the baseline.
    """
    names = list(baselines.values()) or [BASELINE]
    baseline = pl.lit(names[0])
    if len(set(names)) > 1:
        place = pl.col("run").cast(pl.Enum(list(baselines))).to_physical()
        baseline = place.min().over("venue", *SPEC_KEYS).replace_strict(dict(enumerate(names)))
    sums = sums.with_columns(baseline=baseline)

    model, wanted = pl.col("model"), pl.col("baseline")
    is_rival = {
        "baseline": (model == wanted) | (pl.format("{} ({})", "model", "run") == wanted),
        "trailing": model == TRAILING,
        "last": model == BASELINE,
    }

    def in_cell(loss: str, rival: str) -> pl.Expr:
        return pl.when(is_rival[rival]).then(loss).max().over("cell")

    sums = sums.with_columns(
        **{skill.columns[1]: in_cell(skill.loss, skill.rival) for skill in SKILLS},
        activity=in_cell("crps", "last"),
    ).with_columns(activity=pl.coalesce("activity", *(SKILLS[i].columns[1] for i in (0, 2))))
    return sums.with_columns(
        **{s.columns[0]: pl.when(pl.col(s.columns[1]).is_not_null()).then(s.loss) for s in SKILLS},
        active_hours=pl.when(pl.col("activity").is_not_null()).then("hours"),
    )


def log_ratio(skill: Skill) -> pl.Expr:
    """Return the log of a contract's loss over its rival's, or null if it does not count.

    A quiet contract does not. Its losses are next to nothing, or come from one or two blips in a
    long flat spell, so their ratio could be anything.
    """
    moves = pl.col("n_moves")
    is_flat = (moves <= QUIET_MOVES) & (pl.col("n") >= QUIET_TARGETS_A_MOVE * (moves + 1))
    is_quiet = is_flat | (pl.col("activity") < QUIET_LOSS * pl.col("active_hours"))
    return pl.when(~is_quiet).then(_ratio(skill).clip(LEAST_RATIO).log())


def skill_of(skill: Skill, mean_log_ratio: pl.Expr) -> pl.Expr:
    """Return a group's skill, from its total losses and the mean of its contracts' `log_ratio`.

    If no contract counts, or every one is at `LEAST_RATIO`, the total losses decide.
    """
    ratio = mean_log_ratio.exp()
    return 1 - pl.when(ratio > LEAST_RATIO * (1 + 1e-9)).then(ratio).otherwise(_ratio(skill))


def _ratio(skill: Skill) -> pl.Expr:
    loss, rival = map(pl.col, skill.columns)
    ratio = loss / rival if skill.power == 1 else (loss / rival).pow(skill.power)
    return pl.when(rival > pl.col("n") * _NO_LOSS ** (1 / skill.power)).then(ratio)
