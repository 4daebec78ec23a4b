"""An alert target. The recorded alert memory knows it by its module and name."""

from collections import defaultdict

RECEIVED = defaultdict(list)


class Inbox:
    def __init__(self, reader):
        self.reader = reader

    def send(self, alert, text):
        RECEIVED[self.reader].append((alert.event.kind, *(failure.subject for failure in alert.event.failures)))
