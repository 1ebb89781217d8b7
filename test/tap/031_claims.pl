# The shared memory in which transactions find each other's work, without preloading.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('claims', conf => "max_connections = 10\nmax_locks_per_transaction = 512");
my $no_memory = $node->basedir . '/no_memory';

sub wait_for
{
	my ($pid, $event) = @_;

	return $node->poll_query_until('postgres',
		"SELECT wait_event = '$event' FROM pg_stat_activity WHERE pid = $pid");
}

$node->safe_psql('postgres', 'CREATE TABLE t (k int PRIMARY KEY, n int) USING flake');

$node->stop;
IPC::Run::run([ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ],
	'<', \"INSERT INTO t VALUES (1, 0), (2, 0)\nUPDATE t SET n = 1\nDELETE FROM t WHERE k = 2\n",
	'>&', \my $ignored);
restart_with_fault($node, FAULT_MEMORY => $no_memory);
is($node->safe_psql('postgres', 'TABLE t'), '1|1', 'changes in single-user mode');

my $insert = 'INSERT INTO t VALUES (2, 0) RETURNING k;';
append_to_file($no_memory, '');
my (undef, $inserted, $error) =
  $node->psql('postgres', "$insert\n\\! rm '$no_memory'\n$insert", on_error_stop => 0);
like($error, qr/ERROR: .*shared memory.*HINT: .*more shared memory.*for flake/s,
	'a lack of shared memory is an error');
is($inserted, 2, 'from which the connection recovers');

# One transaction has claims in many stores, and its process ends without a word from the client.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE whole (k int PRIMARY KEY) PARTITION BY LIST (k);
	SELECT format('CREATE TABLE part_%s PARTITION OF whole FOR VALUES IN (%1$s) USING flake', i)
	FROM generate_series(1, 100) i \gexec});
my ($loader, $loader_pid) =
  begin_endless($node, 'INSERT INTO whole SELECT generate_series(1, 100); SELECT pg_sleep(1e6)');
wait_for($loader_pid, 'PgSleep') or die 'the load did not finish';
is( $node->safe_psql(
		'postgres', q{
		SET lock_timeout = '1ms';
		SELECT count(*) FROM generate_series(1, 100) i
		WHERE outcome(format('INSERT INTO whole VALUES (%s) RETURNING k', i)) LIKE '55P03 %'}),
	100,
	'an uncommitted key is found in each of many partitions');

my ($waiter, $waiter_pid) = begin_endless($node, 'INSERT INTO whole SELECT generate_series(1, 100)');
ok(wait_for($waiter_pid, 'transactionid'), 'an insert waits for its transaction');
$node->safe_psql('postgres', "SELECT pg_terminate_backend($loader_pid)");
$_->finish for $loader, $waiter;
is($node->safe_psql('postgres', 'SELECT count(*) FROM whole'), 100, 'until the process ends');

# There are more connections than ledgers. Racing upserts neither fail nor insert a key twice.
$node->safe_psql('postgres', 'TRUNCATE t; CREATE SEQUENCE turn');
$node->pgbench(
	'--no-vacuum --connect --client=4 --transactions=25',
	0,
	[qr{processed: 100/100}],
	[qr/^$/],
	'racing upserts',
	{
		'031_race' => q{
		SELECT nextval('turn') / 4 * 50 AS first \gset
		INSERT INTO t SELECT :first + i, 0 FROM generate_series(1, 50) i ON CONFLICT DO NOTHING;
		INSERT INTO t VALUES (0, 1) ON CONFLICT (k) DO UPDATE SET n = t.n + 1;}
	});
is($node->safe_psql('postgres', 'SELECT count(*), count(DISTINCT k), sum(n) FROM t'),
	'1301|1301|100', 'each key is there once, with every update');

$node->stop;
done_testing();
