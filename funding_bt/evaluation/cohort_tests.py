"""The tests of one cohort, each giving rows of one of a comparison's tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.evaluation import significance
from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.cohorts import Cohort
from funding_bt.evaluation.design import Design
from funding_bt.evaluation.matrices import ModelKey
from funding_bt.evaluation.timeline import Timeline
from funding_bt.evaluation.violations import christoffersen, kupiec

Row = dict[str, Any]

# With many targets any band fails Kupiec's test, so its cover must also be this far off to matter.
MISCALIBRATED_BY = 0.03


@dataclass(frozen=True, eq=False)
class CohortTests:
    """Tests on a `timeline`. If any models are `chosen`, only those meet the `baselines`."""

    cohort: Cohort
    timeline: Timeline
    baselines: Sequence[ModelKey]
    chosen: Sequence[ModelKey]
    design: Design
    name: Callable[[ModelKey], str]

    def pairs(self) -> Iterator[Row]:
        """Test each model against each baseline, by Diebold–Mariano."""
        members, count, loss = self.timeline.model_keys, self.timeline.count, self.timeline.loss
        mean = self._in_bp(loss.sum(axis=0) / count.sum())
        overlap = self.timeline.overlap(self.cohort.horizon_hours)
        for i, model in self._tested():
            rivals = self.baselines
            if model in rivals and not self.chosen:
                rivals = rivals[: rivals.index(model)]  # two baselines meet once
            for j in (members.index(rival) for rival in rivals if rival != model):
                test = significance.diebold_mariano(loss[:, i], loss[:, j], count, overlap)
                yield self.cohort._asdict() | {
                    "model": self.name(model), "baseline": self.name(members[j]),
                    "n": int(count.sum()), "loss_bp": mean[i], "baseline_bp": mean[j],
                    "dm": test.statistic, "dm_corrected": test.corrected, "lags": test.lags,
                    "p": test.p,
                }  # fmt: skip

    def coverage(self) -> Iterator[Row]:
        """Test how often each model's bands are left, and whether that happens in runs."""
        for i, model in self._tested():
            for row in self._bands(i):
                yield self.cohort._asdict() | {"model": self.name(model)} | row

    def searches(self) -> Iterator[Row]:
        """Test whether the best of all the models that were tried beats the first baseline."""
        members, baseline = self.timeline.model_keys, self.baselines[0]
        if tried := [i for i, model in enumerate(members) if model not in self.baselines]:
            daily, block = self._daily_losses()
            row = {"baseline": self.name(baseline), "candidates": len(tried), "days": len(daily)}
            if block:
                losses = daily[:, members.index(baseline)], daily[:, tried]
                white, hansen = significance.reality_check(*losses, block, self.design.seed)
                row |= {"block_days": block, "reality_check_p": white, "spa_p": hansen}
            yield self.cohort._asdict() | row

    def standings(self) -> dict[ModelKey, Row]:
        """Return each model's place in the confidence set and in each half of the targets."""
        timeline, (daily, block) = self.timeline, self._daily_losses()
        columns: dict[str, Sequence[Any]] = {
            "miscalibrated": list(map(self._is_miscalibrated, range(len(timeline.model_keys))))
        }
        if block:
            columns["mcs_p"] = significance.confidence_set(daily, block, self.design.seed)
            columns["in_set"] = [p >= self.design.level for p in columns["mcs_p"]]
        early = timeline.count.cumsum() - timeline.count < timeline.count.sum() / 2
        for name, half in (("first", early), ("second", ~early)) if not early.all() else ():
            mean = timeline.loss[half].sum(axis=0) / timeline.count[half].sum()
            columns[f"{name}_half_bp"] = self._in_bp(mean)
            columns[f"{name}_half_rank"] = (1 + (mean < mean[:, None]).sum(axis=1)).tolist()
        return {
            model: {name: values[i] for name, values in columns.items()}
            for i, model in enumerate(timeline.model_keys)
        }

    def _tested(self) -> list[tuple[int, ModelKey]]:
        members = enumerate(self.timeline.model_keys)
        return [(i, model) for i, model in members if model in self.chosen or not self.chosen]

    def _bands(self, model: int) -> Iterator[Row]:
        for k, level in enumerate(LEVELS):
            bands = self.timeline.bands[:, model, k].astype(np.float64)
            if n := int(bands.sum()):
                yield {
                    "level": level, "n": n, "cover": bands[..., 0].sum() / n,
                    "kupiec_p": kupiec(bands, 1 - level / 100),
                    "christoffersen_p": christoffersen(bands),
                }  # fmt: skip

    def _is_miscalibrated(self, model: int) -> bool | None:
        """Say whether some band's cover is far off, and by more than chance. None without bands.

        How far off is judged on all the targets, as the verdict shows it. Kupiec's test sees only
        those that do not overlap, and must find the band off in the same direction.
        """
        faults = []
        for band in self._bands(model):
            nominal, covers = band["level"] / 100, self.timeline.pit_cover(model)
            error = covers[round(nominal * (len(covers) - 1))] - nominal
            rejected = band["kupiec_p"] < self.design.level / len(LEVELS)
            agrees = error * (band["cover"] - nominal) > 0
            faults.append(abs(error) > MISCALIBRATED_BY and rejected and agrees)
        return any(faults) if faults else None

    def _daily_losses(self) -> tuple[Floats, int | None]:
        """Return each day's mean losses, and the bootstrap's block length in days.

        Whole days are resampled, as contracts move together.
        """
        days, count, loss = self.timeline.daily()
        return loss / count[:, None], significance.block_days(len(days), self.cohort.horizon_hours)

    def _in_bp(self, mean_loss: Floats) -> list[float]:
        shown = np.sqrt(mean_loss) if self.design.loss == "squared" else mean_loss
        return list((1e4 * shown).tolist())
