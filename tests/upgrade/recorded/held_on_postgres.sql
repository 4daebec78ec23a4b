CREATE SCHEMA mesh;
CREATE SCHEMA mesh__s;
CREATE SCHEMA raw;
CREATE SCHEMA s;
CREATE SCHEMA s__dev;
CREATE TABLE mesh.definitions (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.environments (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.files (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.ledgers (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.lineups (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.notes (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.runs (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.state_format (
    format integer
);
CREATE TABLE mesh.steps (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh.versions (
    project text,
    scope text,
    name text,
    body text
);
CREATE TABLE mesh__s.history__d2999f69c309 (
    id integer,
    tier text,
    valid_from timestamp without time zone,
    valid_to timestamp without time zone
);
CREATE TABLE mesh__s.journal__52dc1b534eab (
    id integer,
    v integer
);
CREATE TABLE mesh__s.order_total__b94d6823bfaa (
    v integer
);
CREATE TABLE mesh__s.orders__7b633248b5b5 (
    id integer,
    day date,
    v integer
);
CREATE TABLE mesh__s.visit_total__c2900425a5bc (
    v integer,
    built text
);
CREATE TABLE mesh__s.visit_total__f34047ad722d (
    v integer,
    built text
);
CREATE TABLE mesh__s.visits__d07ec628a1d6 (
    id integer,
    day date,
    v integer
);
CREATE VIEW mesh__s.visit_view__55271baa4d49 AS
 SELECT visits.id,
    visits.v
   FROM mesh__s.visits__d07ec628a1d6 visits;
COMMENT ON VIEW mesh__s.visit_view__55271baa4d49 IS 'Made by mesh from: SELECT id, v FROM "mesh__s"."visits__d07ec628a1d6" AS visits';
CREATE TABLE mesh__s.visits__a5ae4061eee5 (
    id integer,
    day date,
    v integer
);
CREATE VIEW mesh__s.visit_view__71d2c5bcd9e0 AS
 SELECT visits.id,
    visits.v
   FROM mesh__s.visits__a5ae4061eee5 visits;
COMMENT ON VIEW mesh__s.visit_view__71d2c5bcd9e0 IS 'Made by mesh from: SELECT id, v FROM "mesh__s"."visits__a5ae4061eee5" AS visits';
CREATE TABLE raw.customers (
    id integer,
    tier text
);
CREATE TABLE raw.orders (
    id integer,
    day date,
    v integer
);
CREATE TABLE raw.visits (
    id integer,
    day date,
    v integer
);
CREATE VIEW s.history AS
 SELECT history__d2999f69c309.id,
    history__d2999f69c309.tier,
    history__d2999f69c309.valid_from,
    history__d2999f69c309.valid_to
   FROM mesh__s.history__d2999f69c309;
COMMENT ON VIEW s.history IS 'Made by mesh from: SELECT * FROM "mesh__s"."history__d2999f69c309"';
CREATE VIEW s.journal AS
 SELECT journal__52dc1b534eab.id,
    journal__52dc1b534eab.v
   FROM mesh__s.journal__52dc1b534eab;
COMMENT ON VIEW s.journal IS 'Made by mesh from: SELECT * FROM "mesh__s"."journal__52dc1b534eab"';
CREATE VIEW s.order_total AS
 SELECT order_total__b94d6823bfaa.v
   FROM mesh__s.order_total__b94d6823bfaa;
COMMENT ON VIEW s.order_total IS 'Made by mesh from: SELECT * FROM "mesh__s"."order_total__b94d6823bfaa"';
CREATE VIEW s.orders AS
 SELECT orders__7b633248b5b5.id,
    orders__7b633248b5b5.day,
    orders__7b633248b5b5.v
   FROM mesh__s.orders__7b633248b5b5;
COMMENT ON VIEW s.orders IS 'Made by mesh from: SELECT * FROM "mesh__s"."orders__7b633248b5b5"';
CREATE VIEW s.visit_total AS
 SELECT visit_total__c2900425a5bc.v,
    visit_total__c2900425a5bc.built
   FROM mesh__s.visit_total__c2900425a5bc;
COMMENT ON VIEW s.visit_total IS 'Made by mesh from: SELECT * FROM "mesh__s"."visit_total__c2900425a5bc"';
CREATE VIEW s.visit_view AS
 SELECT visit_view__55271baa4d49.id,
    visit_view__55271baa4d49.v
   FROM mesh__s.visit_view__55271baa4d49;
COMMENT ON VIEW s.visit_view IS 'Made by mesh from: SELECT * FROM "mesh__s"."visit_view__55271baa4d49"';
CREATE VIEW s.visits AS
 SELECT visits__d07ec628a1d6.id,
    visits__d07ec628a1d6.day,
    visits__d07ec628a1d6.v
   FROM mesh__s.visits__d07ec628a1d6;
COMMENT ON VIEW s.visits IS 'Made by mesh from: SELECT * FROM "mesh__s"."visits__d07ec628a1d6"';
CREATE VIEW s__dev.visit_total AS
 SELECT visit_total__f34047ad722d.v,
    visit_total__f34047ad722d.built
   FROM mesh__s.visit_total__f34047ad722d;
COMMENT ON VIEW s__dev.visit_total IS 'Made by mesh from: SELECT * FROM "mesh__s"."visit_total__f34047ad722d"';
CREATE VIEW s__dev.visit_view AS
 SELECT visit_view__71d2c5bcd9e0.id,
    visit_view__71d2c5bcd9e0.v
   FROM mesh__s.visit_view__71d2c5bcd9e0;
COMMENT ON VIEW s__dev.visit_view IS 'Made by mesh from: SELECT * FROM "mesh__s"."visit_view__71d2c5bcd9e0"';
CREATE VIEW s__dev.visits AS
 SELECT visits__a5ae4061eee5.id,
    visits__a5ae4061eee5.day,
    visits__a5ae4061eee5.v
   FROM mesh__s.visits__a5ae4061eee5;
COMMENT ON VIEW s__dev.visits IS 'Made by mesh from: SELECT * FROM "mesh__s"."visits__a5ae4061eee5"';
INSERT INTO mesh.definitions VALUES ('shop', '', '169db94bac22211c1a5b', '{"name":"s.order_total","at":{"path":"models/order_total.sql","line":1},"dialect":"duckdb","kind":{"name":"FULL"},"query":{"text":"SELECT SUM(v)::INT AS v FROM s.orders","at":{"path":"models/order_total.sql","line":2}},"parents":["s.orders"],"cron":"@daily","start":"2024-01-01","on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.definitions VALUES ('shop', '', '4599a24fe99a7b10f0e0', '{"name":"s.visits","at":{"path":"models/visits.sql","line":1},"dialect":"duckdb","kind":{"name":"INCREMENTAL_BY_TIME_RANGE","time_column":"day","format":"%Y-%m-%d"},"query":{"text":"SELECT id, day, v FROM raw.visits WHERE day BETWEEN @start_date AND @end_date","at":{"path":"models/visits.sql","line":2}},"parents":["raw.visits"],"uses_window":true,"cron":"@daily","start":"2024-01-01","batch_size":1,"on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.definitions VALUES ('shop', '', '699a16914443d07de4ea', '{"name":"s.journal","at":{"path":"models/journal.sql","line":1},"dialect":"duckdb","kind":{"name":"INCREMENTAL_UNMANAGED"},"query":{"text":"SELECT id, v FROM raw.visits WHERE day BETWEEN @start_date AND @end_date","at":{"path":"models/journal.sql","line":2}},"parents":["raw.visits"],"uses_window":true,"cron":"@daily","start":"2024-01-01","forward_only":true,"disable_restatement":true,"on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.definitions VALUES ('shop', '', 'a31986cc1315d0df2613', '{"name":"s.visit_view","at":{"path":"models/visit_view.sql","line":1},"dialect":"duckdb","kind":{"name":"VIEW"},"query":{"text":"SELECT id, v FROM s.visits","at":{"path":"models/visit_view.sql","line":2}},"parents":["s.visits"],"cron":"@daily","start":"2024-01-01","on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.definitions VALUES ('shop', '', 'c020f0edadef1959a53e', '{"name":"s.visit_total","at":{"path":"models/visit_total.sql","line":1},"dialect":"duckdb","kind":{"name":"FULL"},"query":{"text":"SELECT SUM(v)::INT AS v, @execution_ts::TEXT AS built FROM s.visit_view","at":{"path":"models/visit_total.sql","line":2}},"parents":["s.visit_view"],"cron":"@daily","start":"2024-01-01","on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.definitions VALUES ('shop', '', 'c5041c9f260c7291e672', '{"name":"s.orders","at":{"path":"models/orders.sql","line":1},"dialect":"duckdb","kind":{"name":"INCREMENTAL_BY_TIME_RANGE","time_column":"day","format":"%Y-%m-%d"},"query":{"text":"SELECT id, day, v FROM raw.orders WHERE day BETWEEN @start_date AND @end_date","at":{"path":"models/orders.sql","line":2}},"parents":["raw.orders"],"uses_window":true,"cron":"@daily","start":"2024-01-01","batch_size":1,"on_destructive_change":"error","on_additive_change":"allow","audits":[{"name":"accepted_range","label":"accepted_range","key":"4c3d3869058c5bb41bf2","at":{"path":"models/orders.sql","line":1},"dialect":"duckdb","arguments":{"column":"v","max_v":"100"}}]}');
INSERT INTO mesh.definitions VALUES ('shop', '', 'cc7782dfd9c19c96b8a4', '{"name":"s.history","at":{"path":"models/history.sql","line":1},"dialect":"duckdb","kind":{"name":"SCD_TYPE_2_BY_COLUMN","unique_key":["id"],"valid_from":"valid_from","valid_to":"valid_to","time_type":"TIMESTAMP","invalidate_hard_deletes":false,"watched":["tier"],"execution_time_as_valid_from":false,"updated_at":""},"query":{"text":"SELECT id, tier FROM raw.customers","at":{"path":"models/history.sql","line":2}},"parents":["raw.customers"],"cron":"@daily","start":"2024-01-01","forward_only":true,"disable_restatement":true,"on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.definitions VALUES ('shop', '', '84bb44bfc8db2e48a91f', '{"name":"s.visits","at":{"path":"models/visits.sql","line":1},"dialect":"duckdb","kind":{"name":"INCREMENTAL_BY_TIME_RANGE","time_column":"day","format":"%Y-%m-%d"},"query":{"text":"SELECT id, day, v * 10 AS v FROM raw.visits WHERE day BETWEEN @start_date AND @end_date","at":{"path":"models/visits.sql","line":2}},"parents":["raw.visits"],"uses_window":true,"cron":"@daily","start":"2024-01-01","batch_size":1,"on_destructive_change":"error","on_additive_change":"allow"}');
INSERT INTO mesh.environments VALUES ('shop', '', 'dev', '{"name":"dev","revision":1,"lineup":"6b8a28358eaef9cdcece","views":["s.visit_total","s.visit_view","s.visits"],"promoted_at":1704326400,"used_at":1704326400}');
INSERT INTO mesh.environments VALUES ('shop', '', 'prod', '{"name":"prod","revision":1,"lineup":"6af806ad8f255921a523","views":["s.history","s.journal","s.order_total","s.orders","s.visit_total","s.visit_view","s.visits"],"applied":{"shop":{"s.history":"cc7782dfd9c19c96b8a4","s.journal":"699a16914443d07de4ea","s.order_total":"169db94bac22211c1a5b","s.orders":"c5041c9f260c7291e672","s.visit_total":"c020f0edadef1959a53e","s.visit_view":"a31986cc1315d0df2613","s.visits":"4599a24fe99a7b10f0e0"}},"promoted_at":1704240000,"used_at":1704499200}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.visit_view', '55271baa4d49', '{"created":true,"loaded":[[-30610224000,1704240000]],"restated_at":1704240000,"executed_at":1704240000}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.order_total', 'b94d6823bfaa', '{"created":true,"loaded":[[-30610224000,1704326400]],"restated_at":1704240000,"executed_at":1704326400}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.visits', 'a5ae4061eee5', '{"created":true,"loaded":[[1704067200,1704326400]],"restated_at":1704326400,"executed_at":1704326400}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.visit_view', '71d2c5bcd9e0', '{"created":true,"loaded":[[-30610224000,1704240000]],"restated_at":1704326400,"executed_at":1704326400}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.visit_total', 'f34047ad722d', '{"created":true,"loaded":[[-30610224000,1704326400]],"restated_at":1704326400,"executed_at":1704326400}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.history', 'd2999f69c309', '{"created":true,"loaded":[[-30610224000,1704499200]],"restated_at":1704240000,"executed_at":1704499200}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.journal', '52dc1b534eab', '{"created":true,"loaded":[[1704067200,1704499200]],"restated_at":1704240000,"executed_at":1704499200}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.visits', 'd07ec628a1d6', '{"created":true,"loaded":[[1704067200,1704499200]],"restated_at":1704240000,"executed_at":1704499200}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.visit_total', 'c2900425a5bc', '{"created":true,"loaded":[[-30610224000,1704499200]],"restated_at":1704240000,"executed_at":1704499200}');
INSERT INTO mesh.ledgers VALUES ('shop', 's.orders', '7b633248b5b5', '{"created":true,"loaded":[[1704067200,1704412800]],"hold":{"span":[1704412800,1704499200],"verdicts":[{"audit":"accepted_range","key":"4c3d3869058c5bb41bf2","span":[1704412800,1704499200],"rows":1,"sql":"SELECT\n  *\nFROM (\n  SELECT\n    *\n  FROM \"mesh__s\".\"orders__7b633248b5b5\" AS \"_rows\"\n  WHERE\n    \"day\" >= CAST(''2024-01-05'' AS DATE) AND \"day\" < CAST(''2024-01-06'' AS DATE)\n) AS \"_rows\"\nWHERE\n  v > 100","sample":[{"id":"5","day":"2024-01-05","v":"500"}]}],"run":"cli__9828d48dc0ac","reported":["accepted_range"]},"audited":["4c3d3869058c5bb41bf2"],"restated_at":1704240000,"executed_at":1704499200}');
INSERT INTO mesh.lineups VALUES ('shop', '', '6af806ad8f255921a523', '{"s.history":{"version":"d2999f69c309","definition":"cc7782dfd9c19c96b8a4","stamp":"8b79330b38037d3601a7"},"s.journal":{"version":"52dc1b534eab","definition":"699a16914443d07de4ea","stamp":"8b88297088e8113b7f67"},"s.order_total":{"version":"b94d6823bfaa","definition":"169db94bac22211c1a5b","stamp":"eb0a60d742aa25c9d32d","reads":{"s.orders":"92cb755a12d9ffd85203"}},"s.orders":{"version":"7b633248b5b5","definition":"c5041c9f260c7291e672","stamp":"92cb755a12d9ffd85203"},"s.visit_total":{"version":"c2900425a5bc","definition":"c020f0edadef1959a53e","stamp":"264063690e706680d269","reads":{"s.visit_view":"9ceda42e4bb62b2d207c"}},"s.visit_view":{"version":"55271baa4d49","definition":"a31986cc1315d0df2613","stamp":"9ceda42e4bb62b2d207c","reads":{"s.visits":"26c580295f4d62bdec4e"}},"s.visits":{"version":"d07ec628a1d6","definition":"4599a24fe99a7b10f0e0","stamp":"26c580295f4d62bdec4e"}}');
INSERT INTO mesh.lineups VALUES ('shop', '', '6b8a28358eaef9cdcece', '{"s.history":{"version":"d2999f69c309","definition":"cc7782dfd9c19c96b8a4","stamp":"8b79330b38037d3601a7"},"s.journal":{"version":"52dc1b534eab","definition":"699a16914443d07de4ea","stamp":"8b88297088e8113b7f67"},"s.order_total":{"version":"b94d6823bfaa","definition":"169db94bac22211c1a5b","stamp":"eb0a60d742aa25c9d32d","reads":{"s.orders":"92cb755a12d9ffd85203"}},"s.orders":{"version":"7b633248b5b5","definition":"c5041c9f260c7291e672","stamp":"92cb755a12d9ffd85203"},"s.visit_total":{"version":"f34047ad722d","definition":"c020f0edadef1959a53e","stamp":"ffc9f6b2bf586e0d2caf","reads":{"s.visit_view":"b8169cba3dcc6ac0bec9"}},"s.visit_view":{"version":"71d2c5bcd9e0","definition":"a31986cc1315d0df2613","stamp":"b8169cba3dcc6ac0bec9","reads":{"s.visits":"d7e1505023a72ac9e153"}},"s.visits":{"version":"a5ae4061eee5","definition":"84bb44bfc8db2e48a91f","stamp":"d7e1505023a72ac9e153"}}');
INSERT INTO mesh.notes VALUES ('shop', 'prod', 'files of shop', '"4f023bdb1c2ecf2d21b7"');
INSERT INTO mesh.notes VALUES ('shop', '', 'janitor', '"1704499200"');
INSERT INTO mesh.notes VALUES ('shop', 'prod', 'journal of shop', '"{\"s.history\":{\"run\":\"shop/scheduled__6\",\"at\":1704499200,\"step\":{\"built\":[[1704326400,1704499200]],\"seconds\":0.06545182499939983},\"news\":{\"told_by\":\"c31096082751b99f4b9b\"}},\"s.journal\":{\"run\":\"shop/scheduled__6\",\"at\":1704499200,\"step\":{\"built\":[[1704326400,1704499200]],\"rows\":2,\"seconds\":0.012113073999898916},\"news\":{\"spans\":[[1704326400,1704499200]],\"rows\":2,\"told_by\":\"c31096082751b99f4b9b\"}},\"s.order_total\":{\"run\":\"shop/scheduled__4\",\"at\":1704326400,\"step\":{\"built\":[[1704240000,1704326400]],\"rows\":1,\"seconds\":0.023657749000449257},\"news\":{\"rows\":1,\"told_by\":\"f0bda58c5eb204de07da\"}},\"s.orders\":{\"run\":\"shop/scheduled__6\",\"at\":1704499200,\"step\":{\"built\":[[1704326400,1704412800]],\"rows\":1,\"seconds\":0.027722560000256635},\"news\":{\"spans\":[[1704326400,1704412800]],\"rows\":1}},\"s.visit_total\":{\"run\":\"shop/scheduled__6\",\"at\":1704499200,\"step\":{\"built\":[[1704326400,1704499200]],\"rows\":1,\"seconds\":0.040870682000786474},\"news\":{\"rows\":1,\"told_by\":\"c31096082751b99f4b9b\"}},\"s.visit_view\":{\"run\":\"shop/scheduled__3\",\"at\":1704240000,\"step\":{\"built\":[[1704067200,1704240000]],\"seconds\":0.05650051100019482},\"news\":{\"spans\":[[1704326400,1704499200]],\"told_by\":\"c31096082751b99f4b9b\"}},\"s.visits\":{\"run\":\"shop/scheduled__6\",\"at\":1704499200,\"step\":{\"built\":[[1704326400,1704499200]],\"rows\":2,\"seconds\":0.0260438030009027},\"news\":{\"spans\":[[1704326400,1704499200]],\"rows\":2,\"told_by\":\"c31096082751b99f4b9b\"}}}"');
INSERT INTO mesh.runs VALUES ('shop', '', 'shop/scheduled__3', '{"id":"shop/scheduled__3","environment":"prod","revision":1,"lineup":"6af806ad8f255921a523","base":"","created_at":1704240000.000004,"now":1704240000,"wanted":{"s.history":[1704067200,1704240000],"s.journal":[1704067200,1704240000],"s.orders":[1704067200,1704240000],"s.visits":[1704067200,1704240000],"s.order_total":[1704067200,1704240000],"s.visit_view":[1704067200,1704240000],"s.visit_total":[1704067200,1704240000]},"dag":"shop","files":{"s.history":"cc7782dfd9c19c96b8a4","s.journal":"699a16914443d07de4ea","s.order_total":"169db94bac22211c1a5b","s.orders":"c5041c9f260c7291e672","s.visit_total":"c020f0edadef1959a53e","s.visit_view":"a31986cc1315d0df2613","s.visits":"4599a24fe99a7b10f0e0"}}');
INSERT INTO mesh.runs VALUES ('shop', '', 'shop/scheduled__4', '{"id":"shop/scheduled__4","environment":"prod","revision":1,"lineup":"6af806ad8f255921a523","base":"6af806ad8f255921a523","created_at":1704326400.000004,"now":1704326400,"wanted":{"s.history":[1704067200,1704326400],"s.journal":[1704067200,1704326400],"s.orders":[1704067200,1704326400],"s.visits":[1704067200,1704326400],"s.order_total":[1704067200,1704326400],"s.visit_view":[1704067200,1704240000],"s.visit_total":[1704067200,1704326400]},"cosmetic":true,"dag":"shop","files":{"s.history":"cc7782dfd9c19c96b8a4","s.journal":"699a16914443d07de4ea","s.order_total":"169db94bac22211c1a5b","s.orders":"c5041c9f260c7291e672","s.visit_total":"c020f0edadef1959a53e","s.visit_view":"a31986cc1315d0df2613","s.visits":"4599a24fe99a7b10f0e0"}}');
INSERT INTO mesh.runs VALUES ('shop', '', 'cli__d392f3d9a1e4', '{"id":"cli__d392f3d9a1e4","environment":"dev","revision":1,"lineup":"6b8a28358eaef9cdcece","base":"","created_at":1704326400.000049,"now":1704326400,"wanted":{"s.history":[1704067200,1704326400],"s.journal":[1704067200,1704326400],"s.orders":[1704067200,1704326400],"s.visits":[1704067200,1704326400],"s.order_total":[1704067200,1704326400],"s.visit_view":[1704067200,1704240000],"s.visit_total":[1704067200,1704326400]},"selected":["s.visit_total","s.visit_view","s.visits"],"all_or_nothing":true}');
INSERT INTO mesh.runs VALUES ('shop', '', 'shop/scheduled__6', '{"id":"shop/scheduled__6","environment":"prod","revision":1,"lineup":"6af806ad8f255921a523","base":"6af806ad8f255921a523","created_at":1704499200.000004,"now":1704499200,"wanted":{"s.history":[1704067200,1704499200],"s.journal":[1704067200,1704499200],"s.orders":[1704067200,1704499200],"s.visits":[1704067200,1704499200],"s.order_total":[1704067200,1704499200],"s.visit_view":[1704067200,1704240000],"s.visit_total":[1704067200,1704499200]},"cosmetic":true,"dag":"shop","files":{"s.history":"cc7782dfd9c19c96b8a4","s.journal":"699a16914443d07de4ea","s.order_total":"169db94bac22211c1a5b","s.orders":"c5041c9f260c7291e672","s.visit_total":"c020f0edadef1959a53e","s.visit_view":"a31986cc1315d0df2613","s.visits":"4599a24fe99a7b10f0e0"}}');
INSERT INTO mesh.runs VALUES ('shop', '', 'cli__9828d48dc0ac', '{"id":"cli__9828d48dc0ac","environment":"prod","revision":1,"lineup":"6af806ad8f255921a523","base":"6af806ad8f255921a523","created_at":1704499200.000056,"now":1704499200,"wanted":{"s.history":[1704067200,1704499200],"s.journal":[1704067200,1704499200],"s.orders":[1704067200,1704499200],"s.visits":[1704067200,1704499200],"s.order_total":[1704067200,1704499200],"s.visit_view":[1704067200,1704240000],"s.visit_total":[1704067200,1704499200]},"cosmetic":true,"all_or_nothing":true}');
INSERT INTO mesh.state_format VALUES (1);
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.history', '{"built":[[1704067200,1704240000]],"rows":1,"seconds":0.13659428099981596}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.journal', '{"built":[[1704067200,1704240000]],"rows":2,"seconds":0.08048745500036603}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.orders', '{"built":[[1704067200,1704240000]],"rows":2,"seconds":0.13010073000077682}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.visits', '{"built":[[1704067200,1704240000]],"rows":2,"seconds":0.060694358000546345}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.visit_view', '{"built":[[1704067200,1704240000]],"seconds":0.05650051100019482}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.order_total', '{"built":[[1704067200,1704240000]],"rows":1,"seconds":0.045457380999323505}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__3', 's.visit_total', '{"built":[[1704067200,1704240000]],"rows":1,"seconds":0.05987630099934904}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__4', 's.history', '{"built":[[1704240000,1704326400]],"rows":1,"seconds":0.022691640000630287}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__4', 's.journal', '{"built":[[1704240000,1704326400]],"rows":1,"seconds":0.01081818500006193}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__4', 's.orders', '{"built":[[1704240000,1704326400]],"rows":1,"seconds":0.021097353999721236}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__4', 's.visits', '{"built":[[1704240000,1704326400]],"rows":1,"seconds":0.008461925000119663}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__4', 's.order_total', '{"built":[[1704240000,1704326400]],"rows":1,"seconds":0.023657749000449257}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__4', 's.visit_total', '{"built":[[1704240000,1704326400]],"rows":1,"seconds":0.03003907199945388}');
INSERT INTO mesh.steps VALUES ('shop', 'cli__d392f3d9a1e4', 's.visits', '{"built":[[1704067200,1704326400]],"rows":3,"seconds":0.10999565499969322}');
INSERT INTO mesh.steps VALUES ('shop', 'cli__d392f3d9a1e4', 's.visit_view', '{"built":[[1704067200,1704240000]],"seconds":0.027191574000426044}');
INSERT INTO mesh.steps VALUES ('shop', 'cli__d392f3d9a1e4', 's.visit_total', '{"built":[[1704067200,1704326400]],"rows":1,"seconds":0.0338099680002415}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__6', 's.history', '{"built":[[1704326400,1704499200]],"seconds":0.06545182499939983}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__6', 's.journal', '{"built":[[1704326400,1704499200]],"rows":2,"seconds":0.012113073999898916}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__6', 's.orders', '{"built":[[1704326400,1704412800]],"rows":1,"seconds":0.027722560000256635}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__6', 's.visits', '{"built":[[1704326400,1704499200]],"rows":2,"seconds":0.0260438030009027}');
INSERT INTO mesh.steps VALUES ('shop', 'shop/scheduled__6', 's.visit_total', '{"built":[[1704326400,1704499200]],"rows":1,"seconds":0.040870682000786474}');
INSERT INTO mesh.versions VALUES ('shop', 's.history', 'd2999f69c309', '{"id":"d2999f69c309","model":"s.history","definition":"cc7782dfd9c19c96b8a4","was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.journal', '52dc1b534eab', '{"id":"52dc1b534eab","model":"s.journal","definition":"699a16914443d07de4ea","was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.order_total', 'b94d6823bfaa', '{"id":"b94d6823bfaa","model":"s.order_total","definition":"169db94bac22211c1a5b","inputs":{"s.orders":["7b633248b5b5"]},"was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.orders', '7b633248b5b5', '{"id":"7b633248b5b5","model":"s.orders","definition":"c5041c9f260c7291e672","readers":{"b94d6823bfaa":"s.order_total"},"was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.visit_total', 'c2900425a5bc', '{"id":"c2900425a5bc","model":"s.visit_total","definition":"c020f0edadef1959a53e","inputs":{"s.visit_view":["55271baa4d49"]},"was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.visit_view', '55271baa4d49', '{"id":"55271baa4d49","model":"s.visit_view","definition":"a31986cc1315d0df2613","inputs":{"s.visits":["d07ec628a1d6"]},"readers":{"c2900425a5bc":"s.visit_total"},"was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.visits', 'd07ec628a1d6', '{"id":"d07ec628a1d6","model":"s.visits","definition":"4599a24fe99a7b10f0e0","readers":{"55271baa4d49":"s.visit_view"},"was_live":true}');
INSERT INTO mesh.versions VALUES ('shop', 's.visit_total', 'f34047ad722d', '{"id":"f34047ad722d","model":"s.visit_total","definition":"c020f0edadef1959a53e","inputs":{"s.visit_view":["71d2c5bcd9e0"]}}');
INSERT INTO mesh.versions VALUES ('shop', 's.visit_view', '71d2c5bcd9e0', '{"id":"71d2c5bcd9e0","model":"s.visit_view","definition":"a31986cc1315d0df2613","inputs":{"s.visits":["a5ae4061eee5"]},"readers":{"f34047ad722d":"s.visit_total"}}');
INSERT INTO mesh.versions VALUES ('shop', 's.visits', 'a5ae4061eee5', '{"id":"a5ae4061eee5","model":"s.visits","definition":"84bb44bfc8db2e48a91f","readers":{"71d2c5bcd9e0":"s.visit_view"}}');
INSERT INTO mesh__s.history__d2999f69c309 VALUES (1, 'bronze', '1970-01-01 00:00:00', '2024-01-04 00:00:00');
INSERT INTO mesh__s.history__d2999f69c309 VALUES (1, 'silver', '2024-01-04 00:00:00', NULL);
INSERT INTO mesh__s.journal__52dc1b534eab VALUES (1, 1);
INSERT INTO mesh__s.journal__52dc1b534eab VALUES (2, 2);
INSERT INTO mesh__s.journal__52dc1b534eab VALUES (3, 3);
INSERT INTO mesh__s.journal__52dc1b534eab VALUES (4, 4);
INSERT INTO mesh__s.journal__52dc1b534eab VALUES (5, 5);
INSERT INTO mesh__s.order_total__b94d6823bfaa VALUES (6);
INSERT INTO mesh__s.orders__7b633248b5b5 VALUES (1, '2024-01-01', 1);
INSERT INTO mesh__s.orders__7b633248b5b5 VALUES (2, '2024-01-02', 2);
INSERT INTO mesh__s.orders__7b633248b5b5 VALUES (3, '2024-01-03', 3);
INSERT INTO mesh__s.orders__7b633248b5b5 VALUES (4, '2024-01-04', 4);
INSERT INTO mesh__s.visit_total__c2900425a5bc VALUES (15, '2024-01-06 00:00:00');
INSERT INTO mesh__s.visit_total__f34047ad722d VALUES (60, '2024-01-04 00:00:00');
INSERT INTO mesh__s.visits__a5ae4061eee5 VALUES (1, '2024-01-01', 10);
INSERT INTO mesh__s.visits__a5ae4061eee5 VALUES (2, '2024-01-02', 20);
INSERT INTO mesh__s.visits__a5ae4061eee5 VALUES (3, '2024-01-03', 30);
INSERT INTO mesh__s.visits__d07ec628a1d6 VALUES (1, '2024-01-01', 1);
INSERT INTO mesh__s.visits__d07ec628a1d6 VALUES (2, '2024-01-02', 2);
INSERT INTO mesh__s.visits__d07ec628a1d6 VALUES (3, '2024-01-03', 3);
INSERT INTO mesh__s.visits__d07ec628a1d6 VALUES (4, '2024-01-04', 4);
INSERT INTO mesh__s.visits__d07ec628a1d6 VALUES (5, '2024-01-05', 5);
INSERT INTO raw.customers VALUES (1, 'silver');
INSERT INTO raw.orders VALUES (1, '2024-01-01', 1);
INSERT INTO raw.orders VALUES (2, '2024-01-02', 2);
INSERT INTO raw.orders VALUES (3, '2024-01-03', 3);
INSERT INTO raw.orders VALUES (4, '2024-01-04', 4);
INSERT INTO raw.orders VALUES (6, '2024-01-06', 6);
INSERT INTO raw.orders VALUES (7, '2024-01-07', 7);
INSERT INTO raw.orders VALUES (8, '2024-01-08', 8);
INSERT INTO raw.orders VALUES (5, '2024-01-05', 500);
INSERT INTO raw.visits VALUES (1, '2024-01-01', 1);
INSERT INTO raw.visits VALUES (2, '2024-01-02', 2);
INSERT INTO raw.visits VALUES (3, '2024-01-03', 3);
INSERT INTO raw.visits VALUES (4, '2024-01-04', 4);
INSERT INTO raw.visits VALUES (5, '2024-01-05', 5);
INSERT INTO raw.visits VALUES (6, '2024-01-06', 6);
INSERT INTO raw.visits VALUES (7, '2024-01-07', 7);
INSERT INTO raw.visits VALUES (8, '2024-01-08', 8);
CREATE INDEX definitions_project_scope_name_idx ON mesh.definitions USING btree (project, scope, name);
CREATE INDEX environments_project_scope_name_idx ON mesh.environments USING btree (project, scope, name);
CREATE INDEX files_project_scope_name_idx ON mesh.files USING btree (project, scope, name);
CREATE INDEX ledgers_project_scope_name_idx ON mesh.ledgers USING btree (project, scope, name);
CREATE INDEX lineups_project_scope_name_idx ON mesh.lineups USING btree (project, scope, name);
CREATE INDEX notes_project_scope_name_idx ON mesh.notes USING btree (project, scope, name);
CREATE INDEX runs_project_scope_name_idx ON mesh.runs USING btree (project, scope, name);
CREATE INDEX steps_project_scope_name_idx ON mesh.steps USING btree (project, scope, name);
CREATE INDEX versions_project_scope_name_idx ON mesh.versions USING btree (project, scope, name);
