# What flake.query_history records of ordinary connections.
use strict;
use warnings;

use FlakeTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node(
	'main',
	extra => ['--encoding=UTF8', '--locale=C'],
	conf => 'max_prepared_transactions = 3');

sub sql { return $node->safe_psql('postgres', shift); }

# Goes on after errors. Returns the output and the messages.
sub script { return ($node->psql('postgres', shift, on_error_stop => 0))[ 1, 2 ]; }

sub await_flush
{
	$node->poll_query_until('postgres', 'SELECT waiting = 0 FROM flake.history_stats')
	  or die 'the records were not flushed';
	return;
}

sql(q{
	CREATE TABLE t (a int CHECK (a > 0), b text) USING flake;
	CREATE TABLE plain (a int) USING heap;
	CREATE TABLE parent (a int PRIMARY KEY) USING flake;
	CREATE TABLE child (a int REFERENCES parent, b int REFERENCES parent INITIALLY DEFERRED) USING flake;
	CREATE TABLE parts (a int) PARTITION BY LIST (a);
	CREATE TABLE part PARTITION OF parts DEFAULT USING flake;
	CREATE TABLE ruled (a int) USING heap;
	CREATE RULE also AS ON INSERT TO ruled DO ALSO INSERT INTO t VALUES (NEW.a);
	CREATE FUNCTION add(a int) RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (a) RETURNING a';
	CREATE PROCEDURE steps(last int) LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM add(1); COMMIT; PERFORM add(2); COMMIT; PERFORM add(last); ROLLBACK;
	END $$;
	CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE monitor IN ROLE pg_read_all_stats;
	GRANT ALL ON t TO PUBLIC});

my ($output, $messages) = script(
	q{INSERT INTO t VALUES (1);
	SELECT count(*) FROM flake.query_history; SELECT count(*) FROM flake.query_history;
	TABLE flake.history_stats});
is($output, "0\n0\n0|0|0", 'without preloading nothing is recorded');
like($messages, qr/^[^\n]*NOTICE: [^\n]*only detached[^\n]*\nHINT: [^\n]*shared_preload_libraries.*$/,
	'and the view says so, once');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'flake'");
$node->restart;

# Each case has a script, and the records "state sqlstate rows query" that it must leave. All run
# before the first is checked, since a flush takes a second.
my @cases;

sub records_of
{
	my ($name, $script, @records) = @_;
	my $from = sql('SELECT clock_timestamp()');
	my ($printed) = script($script);

	push @cases, [ $name, $from, sql('SELECT clock_timestamp()'), join "\n", @records ];
	return $printed;
}

my @writes = (
	[ 2, 'INSERT INTO t VALUES (1), (2)' ],
	[ 1, 'UPDATE t SET a = 3 WHERE a = 2' ],
	[ 2, 'DELETE FROM t WHERE a = 1' ],
	[ 1, 'MERGE INTO t USING (SELECT 4 AS a) s ON s.a = t.a WHEN NOT MATCHED THEN INSERT VALUES (4)' ],
	[ 300000, "COPY t (a) FROM PROGRAM 'seq 300000'" ],
	[ 300002, 'CREATE TABLE copied USING flake AS TABLE t' ],
	[ 0, 'TRUNCATE t' ],
	[ 0, 'CALL steps(3)' ],
	[ 0, "DO 'BEGIN PERFORM add(1); PERFORM add(2); END'" ],
	[ 3, 'SELECT FROM generate_series(1, 3) n WHERE add(n) > 0' ],
	[ 0, 'WITH unread AS (INSERT INTO t VALUES (5)) SELECT WHERE false' ],
	[ 1, 'INSERT INTO parts VALUES (1)' ]);
my $ids = records_of(
	'each kind of write',
	join('', map { "$_->[1]; SELECT flake.last_statement_id();\n" } @writes),
	map { "succeeded @$_" } @writes);

records_of(
	'reads, but nothing that uses no flake table', q{
	SELECT count(*) FROM t; INSERT INTO plain VALUES (1); UPDATE t SET a = 1 WHERE a = -1;
	INSERT INTO plain SELECT 1 / (a - a) FROM t; EXPLAIN INSERT INTO t VALUES (1); VACUUM t;
	SELECT 1 / 0 FROM plain; COPY parent TO STDOUT; DO 'BEGIN PERFORM FROM t; END'; TABLE parts;
	BEGIN READ ONLY; DECLARE c CURSOR FOR TABLE t; FETCH 2 c; ROLLBACK},
	'succeeded 1 SELECT count(*) FROM t',
	'succeeded 0 UPDATE t SET a = 1 WHERE a = -1',
	'failed 22012 0 INSERT INTO plain SELECT 1 / (a - a) FROM t',
	'succeeded 0 COPY parent TO STDOUT',
	"succeeded 0 DO 'BEGIN PERFORM FROM t; END'",
	'succeeded 1 TABLE parts',
	'succeeded 0 DECLARE c CURSOR FOR TABLE t',
	'succeeded 2 FETCH 2 c');

records_of(
	'failures in planning and privileges', q{
	SELECT 1 / 0 FROM t; SELECT 1 / 0 WHERE EXISTS (TABLE t); DO 'BEGIN PERFORM 1 / 0 FROM t; END';
	SET ROLE monitor; TABLE parent},
	'failed 22012 0 SELECT 1 / 0 FROM t',
	'failed 22012 0 SELECT 1 / 0 WHERE EXISTS (TABLE t)',
	"failed 22012 0 DO 'BEGIN PERFORM 1 / 0 FROM t; END'",
	'failed 42501 0 TABLE parent');

my @calls = (
	"SELECT flake.copy_into('t', 'nowhere')",
	"SELECT * FROM flake.unload('TABLE t', 'nowhere')",
	"DO \$\$BEGIN PERFORM flake.import_files('new', 'nowhere'); END\$\$");
records_of(
	"failures of flake's functions before they reach a table, each as the first of a connection",
	join('', map { "$_;\n\\connect\n" } @calls) . 'SELECT flake.wait(-1)',
	map { "failed 42602 0 $_" } @calls);

sql(q{
	CREATE TABLE elder (a int) USING heap; CREATE TABLE heir () INHERITS (elder) USING flake;
	INSERT INTO heir VALUES (1)});
records_of(
	'a flake table below a heap table, and a statement that waits for another of its message', q{
	SELECT FROM elder; \connect
	SELECT pg_sleep(0.3) \; SELECT 'later' FROM heir;},
	'succeeded 1 SELECT FROM elder',
	"succeeded 1 SELECT 'later' FROM heir");
my $message_sent_at = $cases[-1][1];

sql(q{
	CREATE TABLE fired (a int) USING heap; CREATE TABLE checked (a int CHECK (add(a) > 0)) USING heap;
	CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM add(1); RETURN NULL; END';
	CREATE TRIGGER fire AFTER INSERT ON fired EXECUTE FUNCTION fire()});
records_of(
	'statements on heap tables that reach flake tables, each as the first of a connection', q{
	INSERT INTO fired VALUES (1); \connect
	INSERT INTO checked VALUES (1); \connect
	SELECT query_to_xml('SELECT add(1)', true, true, ''); \connect
	BEGIN; SELECT add(2); SELECT 1 / (a - a) FROM fired; COMMIT},
	'succeeded 1 INSERT INTO fired VALUES (1)',
	'succeeded 1 INSERT INTO checked VALUES (1)',
	"succeeded 1 SELECT query_to_xml('SELECT add(1)', true, true, '')",
	'rolled_back 22012 1 SELECT add(2)');

sql(q{
	CREATE TABLE source (a int) USING flake; SELECT flake.create_stream('news', 'source');
	CREATE FUNCTION has_news() RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN EXISTS (TABLE news); END';
	CREATE DOMAIN timely AS int CHECK (has_news()); CREATE TABLE sink (a text, b timely) USING heap;
	CREATE TABLE digest (a text) USING heap});
is(sql("INSERT INTO source VALUES (1);\n\\connect\nINSERT INTO $_; SELECT count(*) FROM news"),
	0, "a stream is consumed by INSERT INTO $_")
  for q{digest SELECT query_to_xml('TABLE news', true, true, '')},
  q{digest SELECT word FROM ts_stat('SELECT to_tsvector(a::text) FROM news')}, 'sink (b) VALUES (1)';

records_of(
	'the checks of a deferred foreign key have no records',
	'INSERT INTO parent VALUES (7), (8); INSERT INTO child (b) VALUES (7), (8)',
	'succeeded 2 INSERT INTO parent VALUES (7), (8)',
	'succeeded 2 INSERT INTO child (b) VALUES (7), (8)');

records_of(
	'several statements in one message', q{
	SELECT 'é' \; INSERT INTO t VALUES (1, 'ü;') \;
		INSERT INTO ruled VALUES (1)  \; TRUNCATE part \; INSERT INTO t VALUES (2);
	SELECT 1 \; PREPARE one(int) AS INSERT INTO t VALUES ($1) \; EXECUTE one(7) \; SELECT 2;},
	"succeeded 1 INSERT INTO t VALUES (1, 'ü;')",
	'succeeded 0 INSERT INTO ruled VALUES (1)',
	'succeeded 0 TRUNCATE part',
	'succeeded 1 INSERT INTO t VALUES (2)',
	'succeeded 1 EXECUTE one(7)');

records_of(
	'failures before the first row, after it and in triggers', q{
	SET log_min_messages = panic;
	INSERT INTO t VALUES (0);
	COPY t (a) FROM PROGRAM 'echo x';
	INSERT INTO t SELECT generate_series(5, 0, -1);
	INSERT INTO child VALUES (1, NULL);
	CALL steps(0);
	SELECT add(1), pg_cancel_backend(pg_backend_pid()), pg_sleep(100);},
	'failed 23514 0 INSERT INTO t VALUES (0)',
	"failed 22P02 0 COPY t (a) FROM PROGRAM 'echo x'",
	'failed 23514 0 INSERT INTO t SELECT generate_series(5, 0, -1)',
	'failed 23503 0 INSERT INTO child VALUES (1, NULL)',
	'failed 23514 0 CALL steps(0)',
	'failed 57014 0 SELECT add(1), pg_cancel_backend(pg_backend_pid()), pg_sleep(100)');

records_of(
	'rollbacks, with their cause', q{
	BEGIN; SELECT add(1); ROLLBACK;
	BEGIN; SELECT add(2); SAVEPOINT s; SELECT add(3); SAVEPOINT r; SELECT add(4); RELEASE r;
	SELECT nonsense; ROLLBACK TO s; SELECT add(5); COMMIT;
	INSERT INTO child VALUES (NULL, 1);
	DO 'BEGIN PERFORM add(1); RAISE ''no''; EXCEPTION WHEN OTHERS THEN END';
	BEGIN; SELECT add(6)},
	'rolled_back 1 SELECT add(1)',
	'succeeded 1 SELECT add(2)',
	'rolled_back 42703 1 SELECT add(3)',
	'rolled_back 42703 1 SELECT add(4)',
	'succeeded 1 SELECT add(5)',
	'rolled_back 23503 1 INSERT INTO child VALUES (NULL, 1)',
	"rolled_back 0 DO 'BEGIN PERFORM add(1); RAISE ''no''; EXCEPTION WHEN OTHERS THEN END'",
	'rolled_back 1 SELECT add(6)');

records_of(
	'a terminated connection',
	'BEGIN; SELECT add(1); SELECT add(2), pg_terminate_backend(pg_backend_pid()), pg_sleep(100)',
	'rolled_back 57P01 1 SELECT add(1)',
	'failed 57P01 0 SELECT add(2), pg_terminate_backend(pg_backend_pid()), pg_sleep(100)');

my $disown = 'SELECT flake.debug_disown_statement(flake.last_statement_id())';
records_of(
	'what the guard objects to', qq{
	BEGIN; SELECT add(1); $disown; COMMIT;
	SELECT flake.once('load'); BEGIN; SELECT flake.once('load'); SELECT add(2); COMMIT;
	SET flake.anchor_guard = dry_run;
	BEGIN; SELECT add(3); SELECT add(4); $disown; SELECT add(5); COMMIT},
	'rolled_back 55000 1 SELECT add(1)',
	'failed 55000 0 SELECT add(2)',
	'succeeded 1 SELECT add(3)',
	'disowned 1 SELECT add(4)',
	'succeeded 1 SELECT add(5)');

records_of(
	'prepared transactions',
	join('', map { "BEGIN; SELECT add($_); PREPARE TRANSACTION '$_';" } 1 .. 3)
	  . "COMMIT PREPARED '1'; ROLLBACK PREPARED '2'",
	'succeeded 1 SELECT add(1)',
	'rolled_back 1 SELECT add(2)',
	'prepared 1 SELECT add(3)');

records_of(
	'a detached statement has one record',
	"SELECT flake.submit('SELECT add(1); TRUNCATE part; SELECT add(2)') AS id \\gset\n"
	  . 'SELECT flake.wait(:id)',
	'succeeded 1 SELECT add(1); TRUNCATE part; SELECT add(2)');

my $euros = '€' x 2000;
script("SET client_encoding = 'UTF8'; INSERT INTO t SELECT ('$euros' || a)::int FROM plain");
script(
	q{BEGIN; SET ROLE alice; INSERT INTO t SELECT 1 FROM pg_sleep(0.2); INSERT INTO t VALUES (2);
	SET ROLE bob; INSERT INTO t VALUES ('secret')});
sql(q{
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
	BEGIN EXECUTE format('INSERT INTO t VALUES (1, %L)', 'confidential'); RETURN NULL; END $$;
	CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON plain INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION audit();
	GRANT INSERT ON plain TO bob; SET ROLE bob; INSERT INTO plain VALUES (1)});
$node->pgbench('--no-vacuum --transactions=3 --protocol=prepared',
	0, [qr{3/3}], [qr/^$/], 'the extended protocol',
	{ '091_insert' => "\\set n 8\nINSERT INTO t VALUES (:n, 'bound');\nSELECT FROM t WHERE a = :n + 1" });

# The table is locked, so the record cannot be flushed yet.
await_flush();
is( sql(q{
	BEGIN; REINDEX TABLE flake.history_catalog;
	SAVEPOINT s; INSERT INTO t VALUES (9); SELECT flake.last_statement_id() AS id \gset
	SELECT instance_id FROM flake.anchors WHERE statement_id = :id \gset
	ROLLBACK TO s;
	SELECT kind, state, pid = pg_backend_pid(), instance_id = :instance_id FROM flake.anchors
	WHERE statement_id = :id;
	COMMIT}),
	'statement|flushing|t|t',
	'an anchor lasts until the flush');
await_flush();
is(sql("SELECT count(*) FROM flake.anchors WHERE kind = 'statement'"), 0, 'and no longer');

sub recorded
{
	my ($columns, $from, $to) = @_;

	return sql(
		"SELECT $columns FROM flake.query_history
		WHERE started_at BETWEEN '$from' AND '$to' ORDER BY started_at");
}

is(recorded("concat_ws(' ', state, sqlstate, rows, query)", @$_[ 1, 2 ]), $_->[3], $_->[0])
  for @cases;
is(recorded('statement_id', @{ $cases[0] }[ 1, 2 ]), $ids =~ s/^\n+|(?<=\n)\n//gr,
	'the ids are those of last_statement_id()');
is( sql(qq{
	SELECT started_at >= timestamptz '$message_sent_at' + '0.3 s' FROM flake.query_history WHERE query ~ 'later'}),
	't', 'a statement starts when the one before it has ended');
is( sql(q{SELECT count(*), min(query) FROM flake.query_history WHERE query LIKE '%bound%'}),
	q{3|INSERT INTO t VALUES ($1, 'bound')},
	'each execution of a prepared statement has a record');
is(sql(q{SELECT count(*) FROM flake.query_history WHERE query = 'SELECT FROM t WHERE a = $1 + 1'}),
	3, 'and one only, although a query is bound and executed');
is( sql(q{
	SELECT octet_length(query), ascii(right(query, 1)), octet_length(error), ascii(right(error, 1))
	FROM flake.query_history WHERE length(query) > 1000}),
	'3998|8364|1000|8364',
	'long texts are cut between characters');
is( sql(q{
	SET ROLE alice;
	SELECT role, error IS NULL, elapsed >= '0.2 s' OR query NOT LIKE '%sleep%',
		started_at >= lag(started_at + elapsed) OVER (ORDER BY statement_id) IS NOT FALSE
	FROM flake.query_history}),
	"alice|t|t|t\nalice|t|t|t",
	'a role sees its own statements and their times, but not the error of another');
is(sql('SET ROLE bob; SELECT count(*) FROM flake.query_history'), 0, 'and nothing else');
is(sql("SELECT role = current_user::regrole FROM flake.query_history WHERE query ~ 'confidential'"),
	't', q{what a deferred trigger runs with its definer's rights is the definer's});
is( sql('SET ROLE monitor; SELECT count(*) FROM flake.query_history'),
	sql('SELECT flushed + 1 FROM flake.history_stats WHERE dropped = 0'),
	'pg_read_all_stats sees all');
is((script('SELECT FROM flake.query_history'))[1], '', 'with preloading there is no notice');

ok( $node->poll_query_until(
		'postgres',
		"SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'flake supervisor')"),
	'an idle server has no supervisor');
sql("SELECT flake.debug_set_clock(now() + interval '8 days')");
ok($node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM flake.query_history'),
	'records expire');

done_testing();
