# A clone keeps its rows whatever becomes of its source, and the file goes with its last user.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'primary',
	allows_streaming => 1,
	conf => q{
		flake.retention = 0
		flake.partition_rows = 2048
		max_prepared_transactions = 2
		allow_in_place_tablespaces = on});
use_node($node);

sql("CREATE TABLESPACE elsewhere LOCATION ''");
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;

sql('CREATE TABLE clone_heap AS ' . rows_sql(1, 9000) . ' WHERE i % 9 <> 0');

# Returns the source's file.
sub create_source
{
	sql(    'DROP TABLE IF EXISTS source, clone; CREATE TABLE source USING flake AS '
		  . rows_sql(1, 9000)
		  . '; DELETE FROM source WHERE id % 9 = 0');
	return table_file($node, 'source');
}

sub is_sound
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	same_as_heap($node, 'clone', $name);
	is(sql('SELECT problem FROM flake.tables, flake.check_table(relation)'), '', "$name: no damage");
	return;
}

sub is_gone
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($file, $name) = @_;

	sql('CHECKPOINT');
	return ok(!-e $file, $name);
}

my $clone = "SELECT FROM flake.clone_table('source', 'clone');";
my $replace = 'DELETE FROM source; VACUUM source; VACUUM source; INSERT INTO source '
  . rows_sql(10001, 19000) . ';';
my $in_workers = q{
	SET flake.engine = force; SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;};
my %fates = (
	'compacted and refilled' => $replace,
	'truncated' => 'TRUNCATE source',
	'rewritten' => 'VACUUM FULL source',
	'given another type' => 'ALTER TABLE source ALTER id TYPE bigint',
	'moved to heap' => 'ALTER TABLE source SET ACCESS METHOD heap',
	'moved, and truncated in place' =>
	  'BEGIN; ALTER TABLE source SET TABLESPACE elsewhere; TRUNCATE source; COMMIT',
	'dropped' => 'DROP TABLE source');

foreach my $fate (sort keys %fates)
{
	my $file = create_source();

	sql("$clone SET client_min_messages = warning; $fates{$fate}");
	is_sound("the source is $fate");
	sql('DROP TABLE IF EXISTS source, clone');
	is_gone($file, 'and its file goes with the clone');
}

# Pages return to the source once the clone has no use for them.
my $file = create_source();
sql("$clone DELETE FROM source; VACUUM source; VACUUM source");
my $size = -s $file;
sql('DROP TABLE clone; VACUUM source');
cmp_ok(-s $file, '<', $size / 4, 'dropping the clone lets the source shrink');

# Before the clone commits, no catalog row names the pages.
create_source();
my $cloner = $node->background_psql('postgres');
$cloner->query_safe("BEGIN; $clone");
sql($replace);
$cloner->query_safe('COMMIT');
$cloner->quit;
is_sound('the source is refilled before the clone commits');

create_source();
my $digest = digest_sql('clone');
my $expected = sql(digest_sql('clone_heap'));
like(
	sql("BEGIN; $clone DROP TABLE source; $in_workers EXPLAIN ANALYZE $digest; $digest; COMMIT"),
	qr/Workers Launched: [1-9].*^$expected$/ms,
	'workers read a clone whose source this transaction has dropped');
is_sound('and it commits');

# A clone of a clone, each made by a prepared transaction that a crash interrupts.
$file = create_source();
sql("BEGIN; SELECT flake.clone_table('source', 'middle'); PREPARE TRANSACTION 'first'");
$node->stop('immediate');
$node->start;
sql($replace);
sql("COMMIT PREPARED 'first'");
sql(    "BEGIN; SELECT flake.clone_table('middle', 'clone'); DROP TABLE source, middle;"
	  . "PREPARE TRANSACTION 'second'");
$node->stop('immediate');
$node->start;
sql("COMMIT PREPARED 'second'");
is_sound('a clone of a clone outlives both, through two crashes');

# A dropped clone keeps its source's file.
sql("SET flake.retention = '1 hour'; DROP TABLE clone");
$node->stop('immediate');
$node->start;
sql("SET flake.retention = '1 hour'; SELECT flake.undrop_table('clone')");
is_sound('it is dropped, and undropped after a crash');

$node->wait_for_catchup($standby);
same_as_heap($standby, 'clone', 'a standby reads it');
like(
	$standby->safe_psql('postgres', q{SELECT outcome('SELECT flake.clone_table(''clone'', ''x'')')}),
	qr/^25006 /, 'and makes no clone');

sql('DROP TABLE clone');
is_gone($file, 'the file goes with the last clone');
is( sql(q{
		SELECT (SELECT count(*) FROM flake.partition_catalog) + (SELECT count(*) FROM flake.store_catalog)
			+ (SELECT count(*) FROM flake.era_catalog) + (SELECT count(*) FROM flake.dropped_catalog)}),
	0,
	'and nothing is left in the catalog');

# All schemas refer to each other's clones.
sql(q{
	CREATE SCHEMA raw;
	CREATE SCHEMA mart;
	CREATE TABLE raw.t USING flake AS TABLE clone_heap;
	CREATE VIEW mart.v AS SELECT count(*) FROM raw.t WHERE id IN (SELECT id FROM public.clone_heap)});
is( sql(q{SELECT object, result FROM flake.clone_database('test_') ORDER BY object COLLATE "C"}),
	join("\n",
		'function public.outcome(pg_catalog.text)|cloned',
		'table public.clone_heap|copied: it is not a flake table',
		'table raw.t|cloned', 'view mart.v|cloned'),
	'clone_database clones every schema');
is(sql('DROP SCHEMA raw, mart CASCADE; DROP TABLE clone_heap; TABLE test_mart.v'),
	8000, 'and re-points a view across them');

# Neither a damaged table nor the extension's end stands in the way of DROP.
sql("ALTER SYSTEM SET flake.retention = '1 day'");
$file = create_source();
$node->stop;
write_bytes($file, 24, 'junk');
$node->start;
is_deeply([ $node->psql('postgres', 'DROP TABLE source') ], [ 0, '', '' ], 'a damaged table is dropped');
is(sql('SELECT count(*) FROM flake.dropped_tables'), 0, 'for good');
sql('DROP TABLE test_raw.t CASCADE; CREATE TABLE last USING flake AS ' . rows_sql(1, 1000));
is_deeply(
	[ $node->psql('postgres', 'SET client_min_messages = warning; DROP SCHEMA flake, public CASCADE') ],
	[ 0, '', '' ],
	'the extension goes with tables and dropped tables');

$standby->stop;
$node->stop;
done_testing();
