"""Parquet files, whose faults become one-line errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from footwork.errors import UserError
from footwork.formats.dataset.layout import damaged, require


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Around code that fails only if the file does not hold what the format says."""
    try:
        yield
    except UserError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, KeyError) as error:
        raise damaged(path, error) from error


def open_table(path: Path, columns: Sequence[str]) -> pq.ParquetFile:
    with blaming(path):
        file = pq.ParquetFile(require(path), page_checksum_verification=True)
        if missing := [name for name in columns if name not in file.schema_arrow.names]:
            raise damaged(path, f"it has no column {missing[0]!r}")
        return file


def episode_rows(path: Path, columns: Sequence[str], episodes: Sequence[int]) -> Iterator[pa.Table]:
    """The rows of each episode, reading only the row groups that hold them."""
    with blaming(path), open_table(path, ["episode_index", "frame_index", *columns]) as file:
        owner = file.read(["episode_index"]).column(0).to_numpy()
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        group_of_row = np.repeat(np.arange(len(sizes)), sizes)
        held, table = None, None
        for episode in episodes:
            groups = np.unique(group_of_row[owner == episode]).tolist()
            if table is None or groups != held:
                held, table = groups, file.read_row_groups(groups, ["frame_index", *columns])
            yield table.filter(owner[np.isin(group_of_row, groups)] == episode).sort_by("frame_index")


def numbers(rows: pa.Table, key: str) -> np.ndarray:
    """(T, size) float32, with NaN for an empty cell."""
    return np.array(rows[key].to_pylist(), np.float32).reshape(len(rows), -1)
