from tests.engine.harness import date


def history(shop, model="s.a"):
    columns = "result, span_start::DATE::TEXT, span_end::DATE::TEXT, row_count"
    return shop.rows(f"SELECT {columns} FROM mesh.batches WHERE model = '{model}' ORDER BY finished_at")


def test_each_try_of_a_batch_leaves_a_row(shop):
    shop.daily(
        "a",
        "CASE WHEN v = 6 THEN error('six') ELSE v END",
        options="batch_size 2",
        more="audits (not_null(columns := v))",
    )
    shop.plan(4)
    shop.sql("UPDATE raw.events SET v = NULL WHERE id = 4")
    shop.load(5, ok=False)
    shop.sql("UPDATE raw.events SET v = 4 WHERE id = 4")
    shop.load(5)
    shop.load(7, ok=False, mentions=["six"])
    assert history(shop) == [
        ["committed", date(1), date(3), 2],
        ["committed", date(3), date(4), 1],
        ["held", date(4), date(5), 0],
        ["committed", date(4), date(5), 1],
        ["failed", date(5), date(7), 0],
    ]
    [table] = shop.tables()
    assert shop.rows("SELECT DISTINCT 'a__' || version, seconds > 0 FROM mesh.batches") == [[table, True]]
