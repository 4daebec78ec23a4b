"""The promises. A check takes the record and the latest turn, and yields a `Verdict` for each comparison it makes."""

from tests.simulator.checks import alerts, audits, downstream, losses, once, truth

CHECKS = (
    losses.views_have_published_columns,
    losses.only_published_code_writes,
    losses.previews_leave_prod_alone,
    losses.expired_rows_are_kept,
    downstream.views_show_their_query,
    downstream.whole_tables_follow,
    downstream.intervals_follow,
    downstream.readers_wait,
    once.each_interval_once,
    audits.no_bad_row_is_stored,
    audits.holds_last,
    truth.failures_have_a_cause,
    truth.status_is_true,
    truth.success_loads_what_is_due,
    truth.all_ends_well,
    alerts.alerts_are_true,
    alerts.failures_are_alerted,
)
