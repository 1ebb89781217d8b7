# A parallel query that runs out of disk or memory, or is interrupted while it spills, ends with a
# clear error and leaves no file, segment or worker behind.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

# With mmap, segments of shared memory are files that can be counted.
my $node = start_node(
	'resources',
	conf => q{
	allow_in_place_tablespaces = on
	dynamic_shared_memory_type = mmap
	restart_after_crash = on
	max_worker_processes = 20
	max_parallel_workers = 20
	max_parallel_workers_per_gather = 2
	parallel_setup_cost = 0
	jit = off
	flake.partition_rows = 10000
	flake.query_memory = 256kB});
my %switch = map { $_ => $node->basedir . "/$_" } qw(FAULT_QUOTA FAULT_HEAP FAULT_MEMORY);

# Each has one value, and reads "source" into an operator that cannot keep it in memory.
sub queries
{
	my ($source) = @_;

	return (
		join => "SELECT sum(a.id - b.small) FROM $source a JOIN $source b USING (hash)",
		group => "SELECT sum(top) FROM (SELECT max(id) AS top FROM $source s GROUP BY hash) g",
		sort => "SELECT id FROM $source s ORDER BY hash OFFSET 99999",
		window => "SELECT sum(n) FROM (SELECT id - lag(id) OVER (PARTITION BY price ORDER BY hash)"
		  . " AS n FROM $source s) w");
}

my %query = queries('t');
my %on_heap = queries('t_heap');
my %endless = queries('(SELECT * FROM t WHERE id % 1000 <> 0 OR stall_if_spilled(id))');

create_twins($node, 't');
insert_twins($node, 't', 1, 100000);
$node->safe_psql(
	'postgres', q{
	CREATE TABLESPACE small LOCATION '';
	CREATE FUNCTION stall_if_spilled(id int) RETURNS bool LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
	AS 'BEGIN PERFORM pg_sleep(1e6) FROM pg_ls_tmpdir(); RETURN true; END';
	CREATE VIEW holdings AS SELECT
		(SELECT count(*) FROM pg_tablespace s, pg_ls_tmpdir(s.oid) WHERE spcname <> 'pg_global') AS files,
		(SELECT count(*) FROM pg_ls_dir('pg_dynshmem')) AS segments,
		(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker') AS workers});
my %expected = map { $_ => $node->safe_psql('postgres', $on_heap{$_}) } keys %query;
restart_with_fault($node, %switch);

# The error is caught, so that the end of neither the transaction nor the connection cleans up.
sub fails_cleanly
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name, $settings, $error, $fault) = @_;
	my $session = $node->background_psql('postgres');

	# A connection keeps a segment from its first parallel query on.
	$session->query_safe('SET flake.engine = require; SELECT sum(id) FROM t');

	# Catching an error fills caches, which must not be what runs out of memory.
	$session->query_safe("SELECT outcome('SELECT 1 / 0')");
	my $before = $session->query_safe('TABLE holdings');
	for my $operator (sort keys %query)
	{
		$session->query_safe("BEGIN; $settings");
		append_to_file($switch{$fault}, 0) if $fault;
		like($session->query_safe("SELECT outcome(\$\$$query{$operator}\$\$)"),
			$error, "$name: a $operator fails");
		unlink $switch{$fault} if $fault;
		is($session->query_safe('TABLE holdings'), $before, "$name: and leaves nothing");
		$session->query_safe('COMMIT');
	}

	# Its segment must not count for the next one.
	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	$session->quit;
	$node->poll_query_until('postgres', "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $pid")
	  or die 'the connection stays';
	return;
}

sub all_succeed
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name, $settings) = @_;
	my %actual =
	  map { $_ => $node->safe_psql('postgres', "SET flake.engine = require; $settings; $query{$_}") }
	  keys %query;

	return is_deeply(\%actual, \%expected, $name);
}

fails_cleanly('temp_file_limit', "SET temp_file_limit = '100kB'", qr/^53400 .*temp_file_limit/);
fails_cleanly('no memory', "SET flake.query_memory = '1GB'", qr/^53200 out of/, 'FAULT_HEAP');
fails_cleanly(
	'a full disk',
	'SET temp_tablespaces = small',
	qr/^53100 could not write to file/, 'FAULT_QUOTA');
all_succeed('with room they spill to that tablespace', 'SET temp_tablespaces = small');

# The files of a cursor outlive the subtransaction in which it first ran.
is( $node->safe_psql(
		'postgres', q{
		SET flake.engine = require;
		BEGIN;
		DECLARE sorted NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY hash;
		SAVEPOINT first_row;
		MOVE 1 IN sorted;
		ROLLBACK TO first_row;
		SELECT files > 0 FROM holdings;
		MOVE 99998 IN sorted;
		FETCH sorted;
		CLOSE sorted;
		SELECT files FROM holdings}),
	"t\n$expected{sort}\n0",
	'a cursor keeps its files for as long as it is open');

sub begin_spilling
{
	my ($operator, $settings) = @_;
	my @running = begin_endless($node, "SET flake.engine = require; $settings; $endless{$operator}");

	$node->poll_query_until(
		'postgres', q{
		SELECT files > 0 AND workers > 0
			AND EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')
		FROM holdings}) or die "the $operator did not spill in parallel";
	return @running;
}

sub a_worker
{
	return $node->safe_psql('postgres',
		"SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'parallel worker'");
}

sub ends_cleanly
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($psql, $idle, $log_size, $error, $name) = @_;

	$psql->finish;
	like(slurp_file($node->logfile, $log_size), $error, "$name: the error");
	ok($node->poll_query_until('postgres', 'TABLE holdings', $idle), "$name: nothing is left");
	return;
}

$node->restart;
my $after_start = $node->safe_psql('postgres', 'TABLE holdings');

# Since PostgreSQL 17, what the server's first parallel query sets up are segments that stay.
my $first = $node->background_psql('postgres');
$first->query_safe('SET flake.engine = require; SELECT sum(id) FROM t');
$node->poll_query_until('postgres', 'SELECT workers = 0 FROM holdings') or die 'workers are left';
my $idle = $first->query_safe('TABLE holdings');
for my $operator (sort keys %endless)
{
	my $log_size = -s $node->logfile;
	my ($psql, $pid) = begin_spilling($operator, '');

	$node->safe_psql('postgres', "SELECT pg_cancel_backend($pid)");
	ends_cleanly($psql, $idle, $log_size, qr/ERROR: +canceling statement/, "a cancelled $operator");

	$log_size = -s $node->logfile;
	($psql, $pid) = begin_spilling($operator, '');
	$node->safe_psql('postgres', 'SELECT pg_terminate_backend(' . a_worker() . ')');
	ends_cleanly($psql, $idle, $log_size, qr/\[$pid\].* ERROR: +terminating/,
		"a $operator that loses a worker");
}
$first->quit;
unlike(slurp_file($node->logfile), qr/WARNING|terminated by signal/, 'nothing leaked or crashed');

my $log_size = -s $node->logfile;
my ($psql) = begin_spilling('join', 'SET max_parallel_workers_per_gather = 15');
my $shared_bytes = 0;
$shared_bytes += -s for glob $node->data_dir . '/pg_dynshmem/*';
cmp_ok($shared_bytes, '<', 32 * 1024 * 1024, "a large team fits in a container's shared memory");
kill 'KILL', a_worker();
ends_cleanly($psql, $after_start, $log_size, qr/terminated by signal 9/, 'a killed worker');

$node->append_conf('postgresql.conf', 'dynamic_shared_memory_type = posix');
restart_with_fault($node, %switch);
append_to_file($switch{FAULT_MEMORY}, '');
like(
	$node->safe_psql('postgres', "SELECT outcome(\$\$$query{join}\$\$)"),
	qr/^53100 could not resize shared memory segment/,
	'without shared memory there is an error');
all_succeed('and none is needed without workers', 'SET max_parallel_workers_per_gather = 0');

$node->stop;
done_testing();
