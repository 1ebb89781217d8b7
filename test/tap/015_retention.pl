# The space of the past comes back when retention ends, with nobody asking, or at once by a purge.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', allows_streaming => 1, conf => 'max_standby_streaming_delay = 0');
use_node($node);
my $holders = q{SELECT count(*) FROM pg_class WHERE relname LIKE 'holder\_%'};

sub bytes { return sql("SELECT $_[1] FROM flake.tables WHERE relation = '$_[0]'::regclass"); }

sub past_sql { return digest_sql("flake.at(NULL::$_[0], '$_[1]')"); }

# Leaves a tenth of the rows, and returns a time at which there were all.
sub load_and_thin
{
	my ($table) = @_;

	create_twins($node, $table);
	sql('SET flake.partition_rows = 5000;'
		  . twins_sql($table, 'INSERT INTO TWIN ' . rows_sql(1, 40000)));
	my $time = sql('SELECT now()');
	sql(twins_sql($table, 'DELETE FROM TWIN WHERE id % 10 > 0') . "VACUUM $table");
	return $time;
}

my $whole = sql(digest_sql('(' . rows_sql(1, 40000) . ') rows'));

# A purge.
my $time = load_and_thin('purged');
my $full_size = sql("SELECT pg_relation_size('purged')");
my $kept = bytes('purged', 'time_travel_bytes');
cmp_ok($kept, '>', 5 * bytes('purged', 'active_bytes'), 'VACUUM leaves the past its space');
is(sql(past_sql('purged', $time)), $whole, 'and its rows');
is(sql("BEGIN; SELECT flake.purge('purged'); ROLLBACK; " . past_sql('purged', $time)),
	"$kept\n$whole", 'a purge counts the bytes, and can be rolled back');

my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN; DECLARE past CURSOR FOR SELECT md5(id::text) = hash '
	  . "FROM flake.at(NULL::purged, '$time'); MOVE 1 IN past");
sql("SELECT flake.purge('purged'); VACUUM purged");
insert_twins($node, 'purged', 50001, 60000);
like(sql('SELECT outcome($$' . past_sql('purged', $time) . '$$)'),
	qr/^22008 /, 'afterwards the past is out of range');
is($reader->query_safe('FETCH ALL FROM past'), join("\n", ('t') x 39999), 'but a cursor reads on');
$reader->quit;
sql(twins_sql('purged', 'DELETE FROM TWIN WHERE id > 50000') . "SELECT flake.purge('purged')");
eventually("pg_relation_size('purged') < $full_size / 4", 'the file shrinks without autovacuum');
is(bytes('purged', 'time_travel_bytes'), 0, 'and holds no past');
same_as_heap($node, 'purged', 'only the present');

sql("CREATE TABLE secret (note text) USING flake; SET flake.inline_rows = 0;
	INSERT INTO secret SELECT md5(i::text) FROM generate_series(1, 1000) i;
	DELETE FROM secret WHERE note = md5('1'); SELECT flake.purge('secret')");
eventually(
	"bool_and(dead_rows IS NULL) AND count(DISTINCT partition_id) = 1 FROM flake.partition_catalog "
	  . "JOIN flake.store_catalog USING (store_id) WHERE relation = 'secret'::regclass",
	'it rewrites a partition for one deleted row');

# A rewrite takes along the deleted rows that an old snapshot sees.
create_twins($node, 'sorted');
insert_twins($node, 'sorted', 1, 1000);
$reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql(twins_sql('sorted', 'DELETE FROM TWIN WHERE id > 10') . 'CREATE INDEX by_id ON sorted (id)');
sql("BEGIN; CLUSTER sorted USING by_id; SELECT flake.purge('sorted'); COMMIT");
$reader->quit;
same_as_heap($node, 'sorted', 'they stay deleted through a purge in the same transaction');

# The past follows a partition that is moved to shrink the file.
create_twins($node, 'moved');
my $loader = $node->background_psql('postgres');
$loader->query_safe('BEGIN; INSERT INTO moved ' . rows_sql(1, 40000) . '; SELECT count(*) FROM moved');
insert_twins($node, 'moved', 1, 4000);
$time = sql('SELECT now()');
my $small = sql(digest_sql('moved_heap'));
$loader->query_safe('ROLLBACK');
is($loader->query_safe(past_sql('moved', $time)), $small, 'a connection has cached a past');
sql('VACUUM moved');
cmp_ok(sql("SELECT pg_relation_size('moved')"), '<', $full_size / 4, 'which lets the file shrink');
insert_twins($node, 'moved', 5001, 45000);
is($loader->query_safe(past_sql('moved', $time)), $small, 'and finds it in its new place');
$loader->quit;

# A standby's reader of the past gives way before its pages are reused.
$time = load_and_thin('replicated');
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', past_sql('replicated', $time)), $whole, 'a standby has the past');
$reader = $standby->background_psql('postgres');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql('SET flake.retention = 0; VACUUM (TRUNCATE false) replicated; CREATE TABLE flush ()');
$node->wait_for_catchup($standby);
like(slurp_file($standby->logfile), qr/row versions that must be removed/, 'until it expires');
$reader->{run}->kill_kill;
$standby->stop;

# A file that only the past has.
sub give_up_files
{
	my @files;

	for my $command ('TRUNCATE', 'VACUUM FULL', 'DROP TABLE')
	{
		my $table = 'former' . sql('SELECT txid_current()');

		sql("CREATE TABLE $table USING flake AS " . rows_sql(1, 2000));
		push @files, table_file($node, $table);
		sql("$command $table");
	}
	return @files;
}

sub are_gone
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name, @files) = @_;

	sql('CHECKPOINT');
	return is_deeply([ grep { -e } @files ], [], $name);
}

my @files = give_up_files();
sql('VACUUM FULL; CHECKPOINT');
is(scalar(grep { -s } @files), 3, 'holders keep their files through a VACUUM FULL of everything');
is(sql("SELECT count(*) FROM flake.tables WHERE relation::text LIKE '%holder%'"), 0, 'out of sight');
sql('SELECT flake.purge(relation) FROM flake.tables');
sql('SELECT flake.purge(dropped_id => id) FROM flake.dropped_tables');
is(sql($holders), 0, 'a purge drops them');
are_gone('and their files', @files);

# Dropping all of these at once would overflow the lock table.
$node->append_conf('postgresql.conf', "max_locks_per_transaction = 10\nautovacuum_naptime = 1h");
$node->restart;
sql(q{
	CREATE TABLE staging (id int) USING flake;
	SET flake.inline_rows = 0;
	DO $$ BEGIN FOR i IN 1..300 LOOP INSERT INTO staging VALUES (i); COMMIT; TRUNCATE staging; COMMIT; END LOOP; END $$});
sql("SELECT flake.purge('staging'); SET flake.retention = '1 ms';"
	  . 'CREATE TABLE brief () USING flake; DROP TABLE brief;' x 100);
sql('VACUUM ' . sql('SELECT relation::regclass FROM flake.store_catalog WHERE is_held LIMIT 1'));
eventually("($holders) = 0", 'many holders go in turn');
is(sql('SELECT count(*) FROM flake.dropped_catalog'), 0, 'and many dropped tables in the same pass');
$node->append_conf('postgresql.conf', 'max_locks_per_transaction = 64');

for my $preloaded ('flake', '')
{
	my $table = "idle_$preloaded";
	my $how = $preloaded ? 'with preloading' : 'while any table is used';

	# Polling reads a flake table only where something has to.
	my $from = $preloaded ? '' : 'FROM (SELECT count(*) FROM secret) used';

	$node->append_conf(
		'postgresql.conf', qq{
		shared_preload_libraries = '$preloaded'
		autovacuum = on
		autovacuum_naptime = 1s
		autovacuum_vacuum_threshold = 1000000
		autovacuum_vacuum_insert_threshold = -1
		flake.retention = '2 seconds'});
	$node->restart;
	load_and_thin($table);
	@files = give_up_files();
	eventually("($holders) = 0 $from", "$how, holders expire by themselves");

	# The supervisor unlinks files after its commit is visible.
	await("count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'flake supervisor'"
		  . " AND wait_event IS DISTINCT FROM 'Extension'");
	are_gone('with their files', @files);
	eventually("pg_relation_size('$table') < $full_size / 4 $from", 'and an idle table shrinks');
	same_as_heap($node, $table, 'to its present rows');
}
is(sql('SELECT count(*) FROM flake.dropped_tables'), 0, 'nothing is left to undrop');

$node->stop;
done_testing();
