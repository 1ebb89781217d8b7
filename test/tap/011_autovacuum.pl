# Upkeep needs no administrator, and gives way to everyone.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $node = start_node('main', conf => "flake.retention = 0\nautovacuum = on\nsynchronous_commit = off");
use_node($node);
my $worker = "FROM pg_stat_activity WHERE backend_type = 'flake upkeep'";

sub single_inserts
{
	my ($table, $count) = @_;

	return qq{
		DO \$\$ BEGIN
			FOR i IN 1 .. $count LOOP INSERT INTO $table VALUES (i); COMMIT; END LOOP;
		END \$\$};
}

sub reconfigure
{
	$node->append_conf('postgresql.conf', join "\n", @_);
	$node->restart;
	return;
}

# It looks at the file, since a query's snapshot or lock could hold the worker back.
sub shrinks_to
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($file, $pages, $name) = @_;
	my $end = time + $PostgreSQL::Test::Utils::timeout_default;

	usleep(20_000) while -s $file > $pages * $PAGE && time < $end;
	return cmp_ok(-s $file, '<=', $pages * $PAGE, $name);
}

# Returns the file of a table whose rows are nearly all dead, and that only flake.compact() tends.
sub wasteful_table
{
	my ($table) = @_;

	sql(qq{
		CREATE TABLE $table USING flake WITH (autovacuum_enabled = off,
			autovacuum_vacuum_threshold = 1e6, autovacuum_vacuum_insert_threshold = 1e6,
			autovacuum_analyze_threshold = 1e6) AS } . rows_sql(1, 20000) . qq{;
		DELETE FROM $table WHERE id > 100;
		ALTER TABLE $table RESET (autovacuum_enabled)});
	return table_file($node, $table);
}

sub hold_snapshot
{
	my $holder = $node->background_psql('postgres');

	$holder->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	return $holder;
}

# Autovacuum does not get to any table here.
reconfigure('autovacuum_naptime = 1h', 'deadlock_timeout = 1h');

sql(q{
	CREATE TABLE busy (id int) USING flake;
	CREATE TABLE excused (id int) USING flake WITH (autovacuum_enabled = off)});
sql(single_inserts('excused', 4100) . ';' . single_inserts('busy', 4100));
my $commits = 'SELECT count(*) FROM flake.commit_catalog JOIN flake.store_catalog USING (store_id)';
eventually("($commits WHERE relation = 'busy'::regclass) < 1000", 'small commits start a worker');
is(sql('SELECT count(*), sum(id) FROM busy'), '4100|8407050', 'which keeps the rows');
eventually("n_live_tup = 4100 FROM pg_stat_user_tables WHERE relname = 'busy'", 'and their count');
is(sql("$commits WHERE relation = 'excused'::regclass"), 4100, 'unless the table is excused');

sql('CREATE TABLE counter (id int PRIMARY KEY, n int) USING flake; INSERT INTO counter VALUES (1, 0)');
sql('DO $$ BEGIN FOR i IN 1 .. 4100 LOOP UPDATE counter SET n = n + 1; COMMIT; END LOOP; END $$');
eventually("reltuples BETWEEN 1 AND 1000 FROM pg_class WHERE relname = 'counter_pkey'",
	'a worker cleans indexes');
eventually("vacuum_count > 0 FROM pg_stat_all_tables WHERE relname = 'commit_catalog'",
	'and vacuums the catalog');
is(sql('SELECT n FROM counter WHERE id = 1'), 4100, 'no update is lost');

# No other worker is left to do the job, or to take its place.
$node->restart;
my $file = wasteful_table('compacted');
sql("SELECT flake.compact('compacted')");
shrinks_to($file, 2, 'a worker gives back what flake.compact() retires');
is(sql("SELECT pg_relation_size('compacted')"), 2 * $PAGE, 'down to the first page and one of rows');
is(sql(digest_sql('compacted')), sql(digest_sql('(' . rows_sql(1, 100) . ') kept')), 'which are unchanged');

await("count(*) = 0 $worker");
$file = wasteful_table('still_read');
my $holder = hold_snapshot();
sql("SELECT flake.compact('still_read')");
usleep(300_000);
cmp_ok(-s $file, '>', 10 * $PAGE, 'but not while a snapshot needs it');
$holder->quit;
shrinks_to($file, 2, 'it waits for that');

await("count(*) = 0 $worker");
$file = wasteful_table('still_locked');
my $locker = $node->background_psql('postgres');
$locker->query_safe("BEGIN; SELECT flake.compact('still_locked')");
my ($next_locker) = begin_endless($node, 'BEGIN; LOCK still_locked; SELECT pg_sleep(0.3); COMMIT');
await("bool_or(NOT granted) FROM pg_locks WHERE relation = 'still_locked'::regclass");
$locker->query_safe('COMMIT');
$locker->quit;
$next_locker->finish;
shrinks_to($file, 2, "and for the table's lock");

create_twins($node, 't');
insert_twins($node, 't', 1, 20000);
my $full = sql("SELECT pg_relation_size('t')");
sql(twins_sql('t', 'DELETE FROM TWIN WHERE id > 100') . 'VACUUM FULL t');

# After a crash autovacuum knows of no change.
$file = table_file($node, 't');
for my $use ('SELECT count(*), pg_sleep(0.2) FROM t', 'INSERT INTO t ' . rows_sql(101, 101))
{
	my ($copy) = begin_copy($node, 't');

	$node->poll_query_until('postgres', "SELECT pg_relation_size('t') > 10 * $PAGE") or die;
	sql('CHECKPOINT');
	$node->stop('immediate');
	$copy->finish;
	$node->start;
	sql($use);
	shrinks_to($file, 3, 'the pages of a crashed load go at the next ' . ($use =~ s/ .*//sr));
}
sql('INSERT INTO t_heap ' . rows_sql(101, 101));

# Makes a worker hold the table's lock, waiting for another that the returned session holds.
sub block_worker
{
	my ($database) = @_;
	my $blocker = $node->background_psql($database);

	$node->safe_psql($database, 'CREATE TABLE blocked (id int) USING flake');
	$node->safe_psql($database, 'INSERT INTO blocked VALUES (0)');
	$blocker->query_safe('BEGIN; ALTER MATERIALIZED VIEW flake.partition_catalog RENAME TO locked');
	$node->safe_psql($database, single_inserts('blocked', 4000));
	$node->poll_query_until('postgres', "SELECT bool_or(wait_event_type = 'Lock') $worker") or die;
	return $blocker;
}

my $log_start = -s $node->logfile;
my $blocker = block_worker('postgres');
sql('ALTER TABLE blocked ADD extra int');
eventually("count(*) = 0 $worker", 'a worker gives way to ALTER TABLE');
$blocker->quit;
is(sql('SELECT count(*) FROM blocked'), 4001, 'and loses nothing');
unlike(slurp_file($node->logfile, $log_start), qr/ERROR|FATAL/, 'that is no error');

sql('CREATE DATABASE doomed');
$node->safe_psql('doomed', 'CREATE EXTENSION flake');
$blocker = block_worker('doomed');
sql('DROP DATABASE doomed WITH (FORCE)');
eventually("count(*) = 0 $worker", 'a worker gives way to DROP DATABASE');
$blocker->{run}->kill_kill;

my $first = 1000;
for my $preloaded ('', 'flake')
{
	reconfigure('autovacuum_naptime = 1', "shared_preload_libraries = '$preloaded'");
	insert_twins($node, 't', $first, $first + 19999);
	sql(join ';', map { "DELETE FROM $_ WHERE id >= $first AND id % 100 > 0" } 't', 't_heap');
	sql('BEGIN; INSERT INTO t ' . rows_sql(1, 20000) . '; ROLLBACK');
	eventually("pg_relation_size('t') < $full / 10",
		"autovacuum gives back deleted and aborted rows, preloading '$preloaded'");
	eventually("n_dead_tup = 0 AND autovacuum_count > 0 FROM pg_stat_user_tables WHERE relname = 't'",
		'and says so');
	same_as_heap($node, 't', 'the rest is unchanged');
	$first += 20000;
}

my @files = map { wasteful_table($_) } qw(first second);
sql("SELECT flake.compact('first'), flake.compact('second')");
shrinks_to($_, 2, 'the supervisor sees to compacted tables that get no worker at once') for @files;

$file = wasteful_table('long_read');
$holder = hold_snapshot();
sql("SELECT flake.compact('long_read')");
sleep 6;
$holder->quit;
shrinks_to($file, 2, 'and to one whose worker has given up');

# Too few for autovacuum, and for the committers.
sql('CREATE TABLE quiet (id int) USING flake; ' . single_inserts('quiet', 300));
eventually(
	"(SELECT count(*) FROM quiet) = 300 AND ($commits WHERE relation = 'quiet'::regclass) < 100",
	'queries start a worker for a few small commits');

$node->stop;
done_testing();
