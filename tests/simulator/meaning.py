"""What each query gives and what each kind does with a batch, in plain Python. A table is a sorted tuple of rows."""

from collections import defaultdict
from functools import lru_cache

from tests.simulator import times
from tests.simulator.project import KEYED, WINDOWED, Row
from tests.simulator.times import DAY, HOUR


def table(rows):
    return tuple(sorted(rows, key=lambda row: (*row[:5], row.w or 0, row.closed)))


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def _copy(rows, offset):
    return [(row.id, row.t, row.u, row.v + offset) for row in rows]


def _other_date(rows, offset):
    return [(row.id, row.u, row.t, row.v + offset) for row in rows]


def _sum(rows, offset):
    return sum(row.v + offset for row in rows)


def _daily(rows, offset, buckets=2):
    groups = grouped(rows, lambda row: (row.id % buckets, row.t - row.t % DAY))
    return [(*key, max(row.u for row in group), _sum(group, offset)) for key, group in groups.items()]


def _rolling(rows, offset):
    return [(*row[:3], _sum((near for near in rows if 0 <= row.t - near.t <= 2 * DAY), offset)) for row in rows]


def _latest(rows, offset):
    groups = grouped(rows, lambda row: row.id).values()
    return _copy([max(group, key=lambda row: (row.t, row.v, row.u)) for group in groups], offset)


def _totals(rows, offset):
    groups = grouped(rows, lambda row: row.id)
    return [(key, *[max(row.t for row in group)] * 2, _sum(group, offset)) for key, group in groups.items()]


SHAPES = {
    "copy": _copy,
    "other_date": _other_date,
    "daily": _daily,
    "rolling": _rolling,
    "latest": _latest,
    "totals": _totals,
    # These two read their own table. `carried` and `write` add what it holds.
    "running": lambda rows, offset: _daily(rows, offset, buckets=1),
    "own_totals": _totals,
}


def seed_rows(model):
    first = times.moment(model.start) + 3 * HOUR
    return table(
        Row(n, first + 4 * n * DAY, first + 3 * n * DAY, 10 * n + model.offset, model.revision) for n in range(6)
    )


@lru_cache(maxsize=4096)
def query(model, parent):
    """The query's rows over all of time, without its join."""
    current = [row for row in parent if not row.closed]
    return table(Row(*values, model.revision) for values in SHAPES[model.shape](current, model.offset))


@lru_cache(maxsize=4096)
def batches(model, parent):
    """The query's rows by the start of their interval, when each interval is a batch."""
    if model.shape in ("latest", "totals", "own_totals") and model.kind in WINDOWED:
        return {start: query(model, rows) for start, rows in by_interval(model, parent).items()}
    return by_interval(model, query(model, parent))


def by_interval(model, rows):
    """A model that is computed whole has one interval, which starts at 0."""
    groups = grouped(rows, lambda row: times.floor(row.t, model.cron) if model.kind in WINDOWED else 0)
    return {start: tuple(group) for start, group in groups.items()}


def parts(model, rows):
    """The keys, or the intervals, that have rows."""
    return {row.id for row in rows} if model.kind in KEYED else set(by_interval(model, rows))


def carried(model, batch, own):
    """A running total's batch, on top of the latest earlier row in its own table."""
    if model.shape != "running" or not batch:
        return batch
    earlier = max((row for row in own if row.t < batch[0].t), key=lambda row: row.t, default=None)
    return (batch[0]._replace(v=batch[0].v + (earlier.v if earlier else 0)),)


def joined(model, rows, other):
    """The rows with what the model's join finds for each."""
    key = (lambda row: row.t) if model.joins_by_time else (lambda row: row.id % 2)
    totals = {value: _sum(group, 0) for value, group in grouped((row for row in other if not row.closed), key).items()}
    return table(row._replace(w=totals.get(key(row))) for row in rows)


def without_join(rows):
    return tuple(row if row.w is None else row._replace(w=None) for row in rows)


def write(model, stored, batch):
    """The table after one more batch, which is later than all before it."""
    if model.kind in ("time_range", "by_partition", "unmanaged"):
        return table([*stored, *carried(model, batch, stored)])
    current = {row.id: row for row in stored if not row.closed}
    closed = [row for row in stored if row.closed]
    if model.kind == "scd2_snapshot":
        closed += [current.pop(key)._replace(closed=True) for key in current.keys() - {row.id for row in batch}]
    for row in batch:
        old = current.get(row.id)
        if old is None or model.kind == "unique_key":
            current[row.id] = row
        elif model.kind in ("accumulating", "self_keyed"):
            current[row.id] = row._replace(v=old.v + row.v)
        elif row.t > old.t if model.kind == "scd2_by_time" else row.v != old.v:
            closed.append(old._replace(closed=True))
            current[row.id] = row
    return table([*closed, *current.values()])


def from_scratch(model, parent, until):
    if model.kind == "seed":
        return seed_rows(model)
    if model.kind not in WINDOWED:
        return query(model, parent)
    stored = ()
    for start, batch in sorted(batches(model, parent).items()):
        if times.moment(model.start) <= start < until:
            stored = write(model, stored, batch)
    return stored
