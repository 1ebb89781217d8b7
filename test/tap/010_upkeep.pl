# VACUUM reuses and gives back exactly the pages that nobody needs, also across crashes.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main',
	conf => "flake.retention = 0\nmax_prepared_transactions = 2\nflake.partition_rows = 5000");
use_node($node);

# psql does not wait for the statistics that its backend would send at its exit.
sub both
{
	my ($statement) = @_;

	return sql(join '; ', 'BEGIN', (map { $statement =~ s/@/$_/gr } 't', 't_heap'),
		'COMMIT', 'SELECT pg_stat_force_next_flush()');
}

sub size { return sql("SELECT pg_relation_size('t')"); }

sub counts
{
	return sql("SELECT n_live_tup, n_dead_tup FROM pg_stat_user_tables WHERE relname = 't'");
}

sub is_sound
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	same_as_heap($node, 't', $name);
	return is(sql("SELECT * FROM flake.check_table('t')"), '', '... and the table is sound');
}

sub crash
{
	# Commits and flushes all that was logged.
	sql('CREATE TABLE flush (); DROP TABLE flush');
	$node->stop('immediate');
	$node->start;
	return;
}

create_twins($node, 't');
sql('CREATE UNIQUE INDEX ON t (id) WHERE id > 0');
insert_twins($node, 't', 1, 20000);
my $full = size();

my $session = $node->background_psql('postgres');
my $old = $session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; ' . digest_sql('t'));
both('DELETE FROM @ WHERE id % 10 > 0');
sql('VACUUM t');
cmp_ok(size(), '>', $full, 'an old snapshot keeps the pages of deleted rows');
is(counts(), '2000|18000', 'they count as dead');
both('INSERT INTO @ ' . rows_sql(20001, 21000));
is($session->query_safe(digest_sql('t')), $old, 'and it still reads them');
$session->query_safe('COMMIT');
sql('VACUUM t');
is(size(), sql("SELECT (1 + sum(pages)) * $PAGE FROM flake.partitions"),
	'then one VACUUM gives back every page');
is(counts(), '3000|0', 'and no row is dead');
is_sound('the live rows are unchanged');
is( sql(
		'SELECT (SELECT count(*) FROM flake.partition_catalog), count(*) FROM flake.commit_catalog'),
	'1|1',
	'the catalog is down to a partition and a checkpoint');

# A running load, and a prepared one, which after a crash only the catalog knows of.
my $load = 'INSERT INTO t ' . rows_sql(30001, 36000);
$session->query_safe("BEGIN; $load");
sql('VACUUM t');
insert_twins($node, 't', 21001, 22000);
$session->query_safe("PREPARE TRANSACTION 'load'");
$session->quit;
insert_twins($node, 't', 22001, 22001);
crash();
sql('VACUUM t');
insert_twins($node, 't', 22002, 28000);
sql("COMMIT PREPARED 'load'; " . $load =~ s/INTO t/INTO t_heap/r);
is_sound('a load keeps its pages and row numbers while it runs or is prepared');

for my $end ('ROLLBACK', 'COMMIT')
{
	both("DELETE FROM @ WHERE id % 7 = length('$end') - 5");
	sql("BEGIN; SELECT flake.compact('t'); PREPARE TRANSACTION 'compaction'");
	both('UPDATE @ SET small = small + 1 WHERE id % 100 = 0');
	crash();
	sql("$end PREPARED 'compaction'; VACUUM t");
	is_sound("a prepared compaction can $end after a crash");
}

my $before = size();
my ($copy) = begin_copy($node, 't');
crash();
$copy->finish;
sql('VACUUM t');
cmp_ok(size(), '<=', $before, 'the pages of a crashed load are given back');

# Extending a file is not logged, so the list of free pages can outlive the end of the file.
sql('BEGIN; INSERT INTO t ' . rows_sql(40001, 60000) . '; ROLLBACK; VACUUM (TRUNCATE false) t');
my $file = table_file($node, 't');
$node->stop;
truncate $file, $before + $PAGE or die "$file: $!";
$node->start;
insert_twins($node, 't', 40001, 45000);
insert_twins($node, 't', 45001, 55000);
is_sound('free pages beyond the end of the file are not handed out twice');

my @sizes;
for my $round (1 .. 8)
{
	both("UPDATE @ SET small = $round WHERE id % 3 = $round % 3");
	sql('VACUUM (TRUNCATE false) t');
	push @sizes, size();
}
cmp_ok($sizes[-1], '<=', 1.25 * $sizes[1], "under churn the file stops growing: @sizes");
is_sound('and the rows are right');

# More runs of free pages than the first page can list.
sql(q{
	SET flake.inline_rows = 0;
	SET flake.partition_rows = 1;
	CREATE TABLE holes USING flake AS SELECT generate_series(1, 1200) AS id;
	DELETE FROM holes WHERE id % 2 = 1;
	VACUUM (TRUNCATE false) holes;
	INSERT INTO holes SELECT generate_series(1201, 1700);
	VACUUM (TRUNCATE false) holes;
	INSERT INTO holes SELECT generate_series(1701, 1800)});
is(sql("SELECT count(*), sum(id), pg_relation_size('holes') / $PAGE FROM holes"),
	'1200|1260900|1201', 'free pages that did not fit into the list are found again');

# The index keeps its entry for a row that only the abandoned copy of the file had.
sql(q{
	SET allow_in_place_tablespaces = on;
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE TABLE moved (id int PRIMARY KEY) USING flake;
	BEGIN; ALTER TABLE moved SET TABLESPACE elsewhere; INSERT INTO moved VALUES (1); ROLLBACK;
	INSERT INTO moved VALUES (2)});
is(sql('SET enable_seqscan = off; SELECT count(*) FROM moved WHERE id = 1'),
	0, 'a move that is rolled back lets no row number be used twice');

# Recovery would start another worker in place of one that was terminated.
$node->append_conf('postgresql.conf', 'flake.anchor_recovery = off');
$node->restart;

# The worker needs this lock at its commit.
my $worker = "FROM pg_stat_activity WHERE backend_type = 'flake upkeep'";
both('DELETE FROM @ WHERE id % 2 = 0');
$session = $node->background_psql('postgres');
$session->query_safe('BEGIN; ALTER SEQUENCE flake.stamp_counter RENAME TO locked');
for my $case ([ 'pg_cancel_backend', 'VACUUM' ], [ 'pg_terminate_backend', 'its worker' ])
{
	my ($function, $victim) = @$case;
	my ($vacuum, $pid) = begin_endless($node, 'VACUUM t');

	$node->poll_query_until('postgres', "SELECT wait_event_type = 'Lock' $worker") or die;
	sql("SELECT $function(" . ($victim eq 'VACUUM' ? "$pid)" : "pid) $worker"));
	$vacuum->finish;
	is(sql("SELECT count(*) $worker"), 0, "stopping $victim ends both");
	is(sql("SELECT count(*) FROM flake.anchors WHERE kind = 'compaction'"),
		$victim eq 'VACUUM' ? 0 : 1, 'only a worker that dies leaves its anchor to recovery');
}
$session->quit;
is_sound('and changes nothing');

$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
my $warning;
$node->psql('postgres', 'VACUUM t', stderr => \$warning);
like($warning, qr/no background worker is free/, 'a first statement cannot do without a worker');
sql('SELECT FROM t LIMIT 0; VACUUM t');
is(counts(), sql('SELECT count(*) FROM t_heap') . '|0', 'any later one can');
is_sound('with the same rows');

$node->stop;
done_testing();
