"""Running the tests on the evidence, and laying their results out as tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from funding_bt.arrays import Floats, Map
from funding_bt.errors import InputError, unknown
from funding_bt.evaluation import significance
from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.evidence import Evidence, Group, count_forecasts, gather, model_keys_of
from funding_bt.evaluation.leaderboard import leaderboard
from funding_bt.evaluation.matrices import ModelKey, ScoreMatrix
from funding_bt.evaluation.sums import BASELINE, SPEC_KEYS
from funding_bt.evaluation.timeline import Timeline
from funding_bt.evaluation.violations import christoffersen, kupiec
from funding_bt.runs.parts import Source

Row = dict[str, Any]

RANKED_BY = {"crps": "skill", "squared": "skill_rmse", "absolute": "mae"}

_TEXT, _WHOLE, _NUMBER, _FLAG = pl.String, pl.Int64, pl.Float64, pl.Boolean
_COLUMNS: dict[str, dict[str, Any]] = {
    "models": {
        "model": _TEXT, "rank": _WHOLE, "n": _WHOLE, "forecasts": _WHOLE, "skill": _NUMBER,
        "loss_bp": _NUMBER, "mcs_p": _NUMBER, "in_set": _FLAG, "first_half_bp": _NUMBER,
        "second_half_bp": _NUMBER, "first_half_rank": _WHOLE, "second_half_rank": _WHOLE,
    },
    "pairs": {
        "model": _TEXT, "baseline": _TEXT, "n": _WHOLE, "loss_bp": _NUMBER, "baseline_bp": _NUMBER,
        "dm": _NUMBER, "dm_corrected": _NUMBER, "lags": _WHOLE, "p": _NUMBER,
    },
    "searches": {
        "baseline": _TEXT, "candidates": _WHOLE, "days": _WHOLE, "block_days": _WHOLE,
        "reality_check_p": _NUMBER, "spa_p": _NUMBER,
    },
    "coverage": {
        "model": _TEXT, "level": _WHOLE, "n": _WHOLE, "cover": _NUMBER, "kupiec_p": _NUMBER,
        "christoffersen_p": _NUMBER,
    },
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class ComparisonResults:
    """docs/formats.md describes the tables. `baselines` are the entrants that were used."""

    design: Design
    evidence: Evidence
    baselines: list[ModelKey]
    board: pl.DataFrame
    tables: dict[str, pl.DataFrame]


def run_tests(
    sources: Sequence[Source],
    design: Design,
    each: Map = map,
    inspect: Callable[[ScoreMatrix], Any] = lambda matrix: None,
    counts: pl.DataFrame | None = None,
) -> ComparisonResults:
    """What `inspect` makes of each panel ends up in the evidence."""
    counts = count_forecasts(sources, each) if counts is None else counts
    tester = _Tester(design, Evidence(model_keys_of(counts)))

    def per_contract(
        matrix: ScoreMatrix, timeline: Timeline | None
    ) -> tuple[Any, dict[str, list[Row]]]:
        if design.by != "symbol" or timeline is None:
            return inspect(matrix), {}
        rows = tester.detail(Group.of(matrix.task_key), timeline)
        named = {
            name: [{"symbol": matrix.task_key.symbol} | r for r in rows[name]] for name in rows
        }
        return inspect(matrix), named

    evidence = gather(sources, counts, design.loss, design.seed, per_contract, each)
    details = [rows for _, rows in evidence.inspected]
    evidence.inspected = [inspected for inspected, _ in evidence.inspected]
    if design.by == "venue":
        details = [tester.detail(*pair) for pair in evidence.timelines.items()]
    rows = {
        name: [r for own in details for r in own.get(name, ())] for name in ("pairs", "coverage")
    }
    board = leaderboard(evidence.tallies, metric=RANKED_BY[design.loss])
    rows["models"] = list(tester.standings(board, evidence))
    rows["searches"] = [row for pair in evidence.timelines.items() for row in tester.search(*pair)]

    tables = {name: _table(name, rows[name], design) for name in _COLUMNS}
    adjusted = pl.Series(significance.holm(tables["pairs"]["p"].to_list()), dtype=_NUMBER)
    tables["pairs"] = tables["pairs"].with_columns(
        p_holm=adjusted, significant=(adjusted < design.level).fill_null(False)
    )
    return ComparisonResults(design, evidence, tester.baselines, board, tables)


def _table(name: str, rows: list[Row], design: Design) -> pl.DataFrame:
    symbol = {"symbol": _TEXT} if design.by == "symbol" and name in ("pairs", "coverage") else {}
    keys = {"venue": _TEXT, **symbol, **dict.fromkeys(SPEC_KEYS, _NUMBER), "simulated": _FLAG}
    table = pl.DataFrame(rows, schema=keys | _COLUMNS[name])
    return table.with_columns(pl.col(SPEC_KEYS).replace(0, None))


class _Tester:
    def __init__(self, design: Design, known: Evidence) -> None:
        self.design, self.name = design, known.name
        usual = [model_key for model_key in known.model_keys if model_key.model == BASELINE]
        self.baselines = [self._find(text, known)[0] for text in design.baselines]
        self.baselines = list(dict.fromkeys(self.baselines)) or (usual or known.model_keys)[:1]
        self.chosen = [model_key for text in design.models for model_key in self._find(text, known)]
        if self.chosen and len({*self.chosen, *self.baselines}) == 1:
            raise InputError("--model and --baseline are the same. Name two different models.")

    def _find(self, text: str, known: Evidence) -> list[ModelKey]:
        found = [each for each in known.model_keys if text in (each.model, known.name(each))]
        if not found:
            raise unknown("model", text, map(known.name, known.model_keys), " in the forecasts")
        return found

    def _in_bp(self, mean_loss: Floats) -> list[float]:
        shown = np.sqrt(mean_loss) if self.design.loss == "squared" else mean_loss
        return list((1e4 * shown).tolist())

    def detail(self, group: Group, timeline: Timeline) -> dict[str, list[Row]]:
        """Diebold–Mariano against each baseline, and the tests of each band."""
        model_keys, count, key = timeline.model_keys, timeline.count, group._asdict()
        mean = self._in_bp(timeline.loss.sum(axis=0) / count.sum())
        overlap, pairs, coverage = timeline.overlap(group.horizon_hours), [], []
        for i, model_key in enumerate(model_keys):
            if self.chosen and model_key not in self.chosen:
                continue
            own = key | {"model": self.name(model_key)}
            # Two baselines meet once.
            place = self.baselines.index(model_key) if model_key in self.baselines else None
            rivals = self.baselines if self.chosen else self.baselines[:place]
            for j in (model_keys.index(b) for b in rivals if b in model_keys and b != model_key):
                losses = timeline.loss[:, i], timeline.loss[:, j]
                test = significance.diebold_mariano(*losses, count, overlap)
                pairs.append(
                    own
                    | {"baseline": self.name(model_keys[j]), "n": int(count.sum())}
                    | {"loss_bp": mean[i], "baseline_bp": mean[j], "lags": test.lags, "p": test.p}
                    | {"dm": test.statistic, "dm_corrected": test.corrected}
                )
            for k, level in enumerate(LEVELS if timeline.pit[i].any() else ()):
                bands = timeline.bands[:, i, k].astype(np.float64)
                if n := int(bands.sum()):
                    coverage.append(
                        own
                        | {"level": level, "n": n, "cover": bands[..., 0].sum() / n}
                        | {"kupiec_p": kupiec(bands, 1 - level / 100)}
                        | {"christoffersen_p": christoffersen(bands)}
                    )
        return {"pairs": pairs, "coverage": coverage}

    def search(self, group: Group, timeline: Timeline) -> Iterator[Row]:
        """Whether the best of all that were tried beats the first baseline."""
        model_keys, baseline = timeline.model_keys, self.baselines[0]
        tried = [i for i, model_key in enumerate(model_keys) if model_key not in self.baselines]
        if baseline in model_keys and tried:
            daily, block = _daily_means(group, timeline)
            row = {"baseline": self.name(baseline), "candidates": len(tried), "days": len(daily)}
            if block:
                own = daily[:, model_keys.index(baseline)]
                p = significance.reality_check(own, daily[:, tried], block, self.design.seed)
                row |= {"block_days": block, "reality_check_p": p[0], "spa_p": p[1]}
            yield group._asdict() | row

    def standings(self, board: pl.DataFrame, evidence: Evidence) -> Iterator[Row]:
        """The leaderboard's rows, with the confidence set and the halves for those ranked."""
        tested = {group: self._tested(group, own) for group, own in evidence.timelines.items()}
        shown = {"crps": "crps_bp", "squared": "rmse_bp", "absolute": "mae_bp"}[self.design.loss]
        skill = RANKED_BY[self.design.loss]
        for row in board.to_dicts():
            lead, horizon = (row.get(key) or 0 for key in SPEC_KEYS)
            group = Group(row["venue"], lead, horizon, row["simulated"])
            model_key = ModelKey(row.get("run", evidence.model_keys[0].run), row["model"])
            own = {"model": self.name(model_key), "loss_bp": row[shown], "skill": row.get(skill)}
            yield row | group._asdict() | own | tested.get(group, {}).get(model_key, {})

    def _tested(self, group: Group, timeline: Timeline) -> dict[ModelKey, Row]:
        columns: dict[str, Sequence[Any]] = {}
        daily, block = _daily_means(group, timeline)
        if block:
            columns["mcs_p"] = significance.confidence_set(daily, block, self.design.seed)
            columns["in_set"] = [p >= self.design.level for p in columns["mcs_p"]]
        early = timeline.count.cumsum() - timeline.count < timeline.count.sum() / 2
        for name, half in (("first", early), ("second", ~early)) if not early.all() else ():
            mean = timeline.loss[half].sum(axis=0) / timeline.count[half].sum()
            columns[f"{name}_half_bp"] = self._in_bp(mean)
            columns[f"{name}_half_rank"] = (1 + (mean < mean[:, None]).sum(axis=1)).tolist()
        return {
            model_key: {name: values[i] for name, values in columns.items()}
            for i, model_key in enumerate(timeline.model_keys)
        }


def _daily_means(group: Group, timeline: Timeline) -> tuple[Floats, int | None]:
    """And the bootstrap's block length. Whole days are resampled, as contracts move together."""
    days, count, loss = timeline.daily()
    return loss / count[:, None], significance.block_days(len(days), group.horizon_hours)
