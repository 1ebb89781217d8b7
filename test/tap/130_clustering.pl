# Reclustering in the background: when it starts, and how it gives way.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeDetached;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = use_node(
	start_node('main', conf => "autovacuum = on\nautovacuum_naptime = 1h\nflake.partition_rows = 100"));
my $WORKERS = "FROM pg_stat_activity WHERE backend_type = 'flake upkeep'";

sub depth { return "(SELECT average_depth FROM flake.clustering_info('$_[0]'))"; }

sub moves
{
	my ($table) = @_;

	return sql(qq{
		SELECT count(*) FROM flake.commit_catalog JOIN flake.store_catalog USING (store_id)
		WHERE relation = '$table'::regclass AND flags & 512 > 0});
}

# Ten partitions that all overlap, which no worker has seen yet.
sub create_unsorted
{
	my ($table) = @_;

	create_twins($node, $table);
	sql("ALTER TABLE $table SET (autovacuum_enabled = off), ADD PRIMARY KEY (id)");
	insert_twins($node, $table, 1, 1000);
	sql(qq{
		SELECT flake.set_options('$table', cluster_by => '{hash}', auto_cluster => false);
		ALTER TABLE $table RESET (autovacuum_enabled)});
	return;
}

# Returns the process of a worker that has moved the rows, holds its locks, and has been stopped.
sub stopped_worker
{
	my ($table) = @_;

	new_log();
	sql(qq{
		SELECT flake.debug_set_fault('reclustered', 'stop');
		SELECT flake.set_options('$table', auto_cluster => true)});
	return stopped_at('reclustered');
}

# More than one round's worth, in one load.
create_twins($node, $_) for qw(loaded manual);
sql(q{
	SELECT flake.set_options('loaded', cluster_by => '{"left(hash, 4)"}');
	SELECT flake.set_options('manual', cluster_by => '{hash}', auto_cluster => false);
	CREATE INDEX ON loaded (id)});
insert_twins($node, 'manual', 1, 1000);
insert_twins($node, 'loaded', 1, 6400);
eventually(depth('loaded') . ' < 3', 'a load is clustered unasked');
await("count(*) = 0 $WORKERS");
cmp_ok(moves('loaded'), '>', 1, 'in several rounds');
same_as_heap($node, 'loaded', 'its rows are the same');
is(sql(q{SELECT count(*) FROM flake.check_table('loaded')}), 0, 'and it is sound');
is(sql('SELECT ' . depth('manual')), 10, 'auto_cluster = false leaves a table alone');
no_anchor_is_left();

# A table for each, since one rests after a worker.
my $user = $node->background_psql('postgres');
my %waiters = (
	updated => [ 'UPDATE updated SET id = id WHERE id <= 10', 10 ],
	deleted => [ 'DELETE FROM deleted WHERE id <= 10', 10 ],
	skipped => [ 'SELECT FROM skipped WHERE id <= 10 FOR UPDATE SKIP LOCKED', 10 ],
	upserted => [ 'INSERT INTO upserted SELECT generate_series(999, 1001) ON CONFLICT DO NOTHING', 1 ]);
for my $table (sort keys %waiters)
{
	my ($statement, $rows) = @{ $waiters{$table} };

	create_unsorted($table);
	my $pid = stopped_worker($table);
	$user->query_until(qr/sent/, "\\echo sent\n$statement \\g /dev/null\n\\set rows :ROW_COUNT\n");
	await("EXISTS (SELECT FROM pg_stat_activity WHERE pg_blocking_pids(pid) = '{$pid}')");
	kill 'CONT', $pid;
	is($user->query_safe('\echo :rows'), $rows, "$statement finds its rows");
	await("count(*) = 0 $WORKERS");
	is(moves($table), 0, 'and the worker has given way');
}

# These begin when the worker has all but committed, and change a row later.
my %reliers = (
	repeatable => [
		'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM manual',
		'UPDATE repeatable SET id = -id WHERE id = 1 RETURNING id'
	],
	current => [
		'BEGIN; DECLARE c CURSOR FOR SELECT id FROM current; FETCH c',
		'UPDATE current SET id = -id WHERE CURRENT OF c RETURNING id'
	]);
for my $table (sort keys %reliers)
{
	my ($begin, $update) = @{ $reliers{$table} };

	create_unsorted($table);
	my $pid = stopped_worker($table);
	$user->query_safe($begin);
	kill 'CONT', $pid;
	await("count(*) = 0 $WORKERS AND wait_event IS DISTINCT FROM 'Extension'");
	is($user->query_safe("$update; COMMIT"), -1, "$update succeeds");
	await("count(*) = 0 $WORKERS");
}
$user->quit;

# A crash loses the round. The first query afterwards has the work taken up again.
create_unsorted('crashed');
my $pid = stopped_worker('crashed');
kill 'KILL', $pid;
$node->stop('immediate', fail_ok => 1);
$node->start;
same_as_heap($node, 'crashed', 'a crash leaves the rows as they were');
eventually(depth('crashed') . ' = 1', 'and the table is clustered afterwards');
same_as_heap($node, 'crashed', 'with the same rows');

done_testing();
