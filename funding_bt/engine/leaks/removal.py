"""Taking a leaking model's forecasts out of a run, so that no reader of it can rank them."""

from collections import Counter
from collections.abc import Collection
from io import BytesIO

import polars as pl

from funding_bt.evaluation.matrices import score_matrices
from funding_bt.evaluation.sums import sum_scores
from funding_bt.progress import tracked
from funding_bt.runs.manifest import ModelRecord
from funding_bt.runs.parts import FilePart
from funding_bt.runs.publishing import Staging


def as_failed(record: ModelRecord, cause: str) -> ModelRecord:
    """Return the record of a model whose every forecast is withdrawn."""
    skipped = Counter(record.skipped) + Counter(failed=record.forecast)
    error = cause if skipped["failed"] else None
    return ModelRecord(record.expected, 0, dict(skipped), dict.fromkeys(record.input, 0), error)


def remove_from_parts(
    models: Collection[str], staging: Staging, names: Collection[str]
) -> tuple[dict[str, str], list[pl.DataFrame]]:
    """Rewrite the named parts without `models`. Return their checksums and score sums anew."""
    files, score_sums = {}, list[pl.DataFrame]()
    for name in tracked(names, "Removing leaked forecasts", len(names)):
        path, content = staging.run / name, BytesIO()
        kept = FilePart.at(path).table().filter(~pl.col("model").is_in(list(models)))
        if kept.is_empty():
            path.unlink()
            continue
        kept.write_parquet(content, compression="snappy", statistics=False)
        files[name] = staging.write(name, content.getbuffer())
        blocks = (("", block) for block in FilePart.at(path).blocks())
        score_sums.append(sum_scores(score_matrices(blocks)))
    return files, score_sums
