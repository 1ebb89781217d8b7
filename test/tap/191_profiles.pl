# flake.query_profile(), and the counts of flake.query_history. EXPLAIN ANALYZE is the oracle.
use strict;
use warnings;

use FlakeTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node('main');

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
	SET flake.partition_rows = 4096;
	CREATE TABLE facts USING flake AS
	SELECT n AS id, n % 50 AS key, md5(n::text) AS hash FROM generate_series(1, 10 * 4096) n;
	CREATE TABLE small USING flake AS SELECT generate_series(1, 3) AS a;
	CREATE TABLE keys USING heap AS SELECT generate_series(0, 9) AS key;
	CREATE VIEW hidden AS SELECT * FROM facts WHERE hash <> 'marker' AND id <> 424242;
	CREATE FUNCTION definer() RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
	AS 'BEGIN RETURN (SELECT sum(id) FROM facts); END';
	CREATE FUNCTION tree(id bigint) RETURNS text LANGUAGE sql AS $$
		SELECT string_agg(concat_ws(' ', node, '<' || parent, operator, detail ->> 'Table', rows), ', ')
		FROM flake.query_profile(id) $$;
	CREATE FUNCTION explained(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
	DECLARE
		plan jsonb;
	BEGIN
		EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
		RETURN plan;
	END $$;
	CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE monitor IN ROLE pg_read_all_stats;
	GRANT SELECT ON small TO alice; ANALYZE keys});

my $quiet = 'SET client_min_messages = warning;';
my $serial = 'SET flake.engine = force; SET max_parallel_workers_per_gather = 0;';
my $parallel = 'SET flake.engine = force; SET parallel_setup_cost = 0;';
my $keep = "SELECT flake.last_query_id() AS id \\gset\n";

# Without preloading.
my $id = sql(
	"ALTER ROLE CURRENT_USER SET parallel_setup_cost = 0; ALTER ROLE CURRENT_USER SET flake.engine = force;
	SELECT flake.submit('SELECT max(md5(hash)) FROM facts WHERE id > 4096')");
sql("SELECT flake.wait($id); ALTER ROLE CURRENT_USER RESET ALL");
is( sql(qq{$quiet
	SELECT partitions_scanned, partitions_total, (SELECT rows FROM flake.query_profile($id) WHERE operator = 'Scan')
	FROM flake.query_history WHERE statement_id = $id}),
	'9|10|36864', 'a detached statement has counts and a profile without preloading');
my ($output, $messages) = script(
	'TABLE small LIMIT 0; SELECT flake.last_query_id() IS NULL; TABLE flake.active_queries;
	TABLE flake.lock_waits; SELECT flake.query_profile(1000000)');
is($output, 't', 'an ordinary one has none');
is(scalar(() = $messages =~ /HINT: .*shared_preload_libraries/g), 3, 'and each view says why');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'flake'");
$node->restart;

sub tree_of
{
	my ($settings, $query) = @_;

	return (split /\n/, sql("$settings $query; SELECT tree(flake.last_query_id())"))[-1];
}

my $join = 'SELECT count(*) FROM facts JOIN keys USING (key) WHERE id <= 5000';
is( tree_of($serial, $join),
	'0 Statement 1, 1 <0 Engine 1, 2 <1 Aggregate 1, 3 <2 Hash Join 1000, 4 <3 Run-Time Filter 1000, '
	  . '5 <4 Filter 1000, 6 <5 Scan facts 6144, 7 <3 Row Source 10, 8 <7 Seq Scan keys 10',
	'the operators of a join, with a heap table below one');
is( tree_of('', 'UPDATE small SET a = a + (SELECT min(key) FROM keys) WHERE a > 1'),
	'0 Statement 2, 1 <0 Update small 2, 2 <1 Aggregate 1, 3 <2 Seq Scan keys 10, 4 <1 Seq Scan small 2',
	"PostgreSQL's own plan, with its subquery");
is( tree_of('', "DO 'BEGIN PERFORM FROM small; PERFORM FROM keys; INSERT INTO small VALUES (4); END'"),
	'0 Statement 0, 1 <0 Seq Scan small 3, 2 <0 Insert small 1, 3 <2 Result 1',
	'the queries of a procedure');
is(tree_of('SET flake.profiling = off;', 'TABLE small'), '0 Statement 4', 'profiling can be off');
is( sql(qq{BEGIN; DELETE FROM small WHERE a = 4; SELECT tree(flake.last_statement_id()); COMMIT}),
	'0 Statement 1, 1 <0 Delete small 1, 2 <1 Seq Scan small 1',
	'a profile is there before the commit');
is((script("$serial SELECT 1 / (id - 5000) FROM facts WHERE id > 4096; SELECT tree(flake.last_query_id())"))[0],
	'0 Statement 0', 'a failed query has only its totals');
is((script("$_; SELECT tree(flake.last_query_id())"))[0], '0 Statement 0', "as has $_")
  for 'SELECT 1 / 0 FROM small', "DO 'BEGIN PERFORM 1 / 0 FROM small; END'",
  "SELECT flake.copy_into('small', 'nowhere')";
is( sql(qq{
	SET flake.profiling = always; DO 'BEGIN FOR n IN 1 .. 500 LOOP PERFORM FROM small; END LOOP; END';
	SELECT count(*) BETWEEN 101 AND 401, bool_or(detail ? 'Truncated'), count(*) = count(ms)
	FROM flake.query_profile(flake.last_query_id())}),
	't|t|t', 'a profile is bounded, and can have the times of all nodes');

# Each of the engine's operators, with the same rows and counts as EXPLAIN has.
my @queries = (
	'SELECT count(*) FROM facts WHERE id BETWEEN 5000 AND 13000 AND key = 3',
	'SELECT hash, count(*) FROM facts GROUP BY 1 ORDER BY 1 OFFSET 100000',
	'SELECT id FROM facts ORDER BY id DESC LIMIT 1',
	'SELECT count(b.hash) FROM facts a LEFT JOIN facts b USING (hash)',
	'WITH c AS (SELECT key, sum(id) s FROM facts GROUP BY ROLLUP (1)) SELECT max(a.s + b.s) FROM c a JOIN c b USING (key)',
	'SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY key ORDER BY id) r FROM facts) w',
	'SELECT count(*) FROM (SELECT key FROM facts EXCEPT (SELECT id FROM facts UNION ALL TABLE keys)) s');
is( (split /\n/, sql(qq{
	$serial SET flake.query_memory = '256kB'; $_; $keep
	WITH plan AS (SELECT explained('$_') AS plan),
	theirs AS (SELECT o FROM plan, jsonb_path_query(plan, 'strict \$.** ? (exists(\@."Operator"))') o),
	ours AS (SELECT * FROM flake.query_profile(:id) WHERE NOT detail ? 'Executor')
	SELECT NOT EXISTS (
			SELECT o ->> 'Operator', (o -> 'Rows')::bigint, o -> 'Bytes Spilled' FROM theirs
			EXCEPT ALL SELECT operator, rows, detail -> 'Bytes Spilled' FROM ours),
		(SELECT count(*) FROM theirs) = (SELECT count(ms) FROM ours WHERE node > 0),
		(SELECT bool_and((detail -> k)::bigint =
				(SELECT coalesce(sum(n::bigint), 0) FROM plan, jsonb_path_query(plan, format('strict \$.**."%s"', k)::jsonpath, silent => true) n)
			AND (detail -> k)::bigint = (SELECT coalesce(sum((detail -> k)::bigint), 0) FROM ours WHERE node > 0))
		FROM ours, unnest('{Partitions Total, Partitions Scanned, Bytes Spilled}'::text[]) k WHERE node = 0)}))[-1],
	't|t|t', $_) for @queries;

$id = (split /\n/, sql(
	"$parallel SET flake.query_memory = '256kB'; $queries[1]; SELECT flake.last_query_id()"))[-1];
my $timeline = qq{
	SELECT string_agg(p ->> 'Process', ','), bool_and((p -> 'Start')::float8 <= (p -> 'End')::float8
		AND (p -> 'End')::float8 <= ms + 1 AND jsonb_typeof(p -> 'Idle') = 'array')
	FROM flake.query_profile(%s), jsonb_array_elements(detail -> 'Timeline') p};
like(sql(sprintf $timeline, $id), qr/^Leader,Worker 0.*\|t$/, 'a timeline for each process');
my $before = sql("SELECT * FROM flake.query_profile($id)");
await_flush();
is(sql("SELECT * FROM flake.query_profile($id)"), $before, 'the flush keeps a profile as it is');
is( sql(qq{
	SELECT partitions_scanned, partitions_total, bytes_spilled > 0,
		bytes_spilled = (SELECT sum((detail -> 'Bytes Spilled')::bigint) FROM flake.query_profile($id) WHERE node > 0)
	FROM flake.query_history WHERE statement_id = $id}),
	'10|10|t|t', 'the history counts for all workers');
is( sql(qq{
	$parallel SET flake.query_memory = '256kB'; CREATE TABLE hashes (hash text) USING heap;
	INSERT INTO hashes SELECT md5(hash) || hash FROM facts;
	SELECT string_agg(operator, ', ' ORDER BY node), count(DISTINCT detail -> 'Bytes Spilled')
	FROM flake.query_profile(flake.last_query_id()) WHERE (detail -> 'Bytes Spilled')::bigint > 0}),
	'Statement, Engine|1', "what is spilled as workers' rows are gathered is the engine's");
like(
	sql("SET flake.skew_handling = force; SET parallel_setup_cost = 0; CREATE TABLE loaded (a int) USING flake;
		COPY loaded FROM PROGRAM 'seq 300000';" . sprintf $timeline, 'flake.last_statement_id()'),
	qr/^Leader,Worker 0.*\|t$/, 'COPY has one too');

# Privileges and secrets.
is( sql(qq{
	$serial PREPARE p(text) AS SELECT FROM hidden WHERE hash = \$1 || 'x' ORDER BY id + 424242;
	EXECUTE p('marker');
	SELECT count(*) > 2, count(*) FILTER (WHERE detail::text ~ 'marker|424242')
	FROM flake.query_profile(flake.last_query_id())}),
	't|0', 'a profile has no values');
unlike(tree_of('SET ROLE alice;', 'SELECT definer()'), qr/facts/, "nor a definer's queries");
$id = sql('SET ROLE alice; TABLE small LIMIT 0; SELECT flake.last_query_id()');
for my $when ('before', 'after')
{
	like(sql("SET ROLE $_->[0]; SELECT outcome('SELECT tree($id)')"), $_->[1], "$_->[0], $when the flush")
	  for [ alice => qr/^0 Statement/ ], [ monitor => qr/^0 Statement/ ], [ bob => qr/^42501/ ];
	await_flush();
}
like(sql("SELECT outcome('SELECT tree($_)')"), qr/^42704/, "there is no statement $_") for 0, -1, 1e9;
is(sql('SELECT count(*) FROM flake.query_profile(NULL)'), 0, 'nor NULL');

done_testing();
