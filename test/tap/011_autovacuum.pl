# Upkeep needs no administrator, and gives way to everyone.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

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

create_twins($node, 't');
insert_twins($node, 't', 1, 20000);
my $full = sql("SELECT pg_relation_size('t')");
sql("DELETE FROM t WHERE id > 100; DELETE FROM t_heap WHERE id > 100");
$node->poll_query_until('postgres', "SELECT count(*) = 0 $worker") or die;
sql("SELECT flake.compact('t')");
eventually("pg_relation_size('t') = 2 * $PAGE", 'a worker gives back what flake.compact() retires');

# After a crash autovacuum knows of no change.
for my $use ('SELECT count(*) FROM t', 'INSERT INTO t ' . rows_sql(101, 101))
{
	my ($copy) = begin_copy($node, 't');

	$node->poll_query_until('postgres', "SELECT pg_relation_size('t') > 10 * $PAGE") or die;
	sql('CHECKPOINT');
	$node->stop('immediate');
	$copy->finish;
	$node->start;
	sql($use);
	eventually("pg_relation_size('t') <= 3 * $PAGE",
		'the pages of a crashed load go at the next ' . ($use =~ s/ .*//sr));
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

# Too few for autovacuum, and for the committers.
sql('CREATE TABLE quiet (id int) USING flake; ' . single_inserts('quiet', 300));
eventually(
	"(SELECT count(*) FROM quiet) = 300 AND ($commits WHERE relation = 'quiet'::regclass) < 100",
	'queries start a worker for a few small commits');

$node->stop;
done_testing();
