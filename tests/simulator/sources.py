"""The source tables, and the loader that fills them as time passes."""

from tests.simulator.meaning import table
from tests.simulator.project import EVENTS, RATES, Row
from tests.simulator.times import DAY, HOUR


def feed(first_day):
    """Two events a day. Each id comes twice, a day apart, and its other date is up to two days before that."""
    for number in range(80):
        key = number // 4 * 2 + number % 2
        hour = (3, 15)[number % 2] * HOUR
        ordered = first_day + (number // 4 * 2 - key % 3) * DAY + hour
        yield EVENTS, Row(key, first_day + number // 2 * DAY + hour, ordered, 10 + number)
        if number % 5 == 0:
            yield RATES, Row(number, first_day + number // 2 * DAY + hour, ordered, 1 + number)


class Sources:
    def __init__(self, first_day):
        self._coming = list(feed(first_day))
        self.rows = {EVENTS: [], RATES: []}
        self.expired = []
        self.landed_until = 0

    def tables(self):
        return {name: table(rows) for name, rows in self.rows.items()}

    def land(self, until):
        while self._coming and self._coming[0][1].t < until:
            name, row = self._coming.pop(0)
            self.rows[name].append(row)
        self.landed_until = until

    def add(self, row):
        self.rows[EVENTS].append(row)

    def change(self, is_changed, changed):
        self.rows[EVENTS] = [changed(row) if is_changed(row) else row for row in self.rows[EVENTS]]

    def skip(self, day):
        self._coming = [(name, row) for name, row in self._coming if not day <= row.t < day + DAY]

    def expire(self, before):
        self.expired += [row for row in self.rows[EVENTS] if row.t < before]
        self.rows[EVENTS] = [row for row in self.rows[EVENTS] if row.t >= before]

    def restore(self):
        self.rows[EVENTS] += self.expired
        self.expired = []
