# Cancelling or terminating a load or a parallel query leaves no rows and no workers behind.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'cancel',
	conf => q{
	max_parallel_workers_per_gather = 2
	min_parallel_table_scan_size = 0
	parallel_setup_cost = 0
	flake.partition_rows = 10000});
my $workers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker'";
my %message = (
	cancel => qr/canceling statement due to user request/,
	terminate => qr/terminating .* due to administrator command/);

# Neither statement ever ends by itself, so one that misses the signal fails the test.
sub interrupt
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($psql, $pid, $how, $target, $name) = @_;
	my $log_size = -s $node->logfile;

	$node->safe_psql('postgres', "SELECT pg_${how}_backend($target)");
	ok( $node->poll_query_until(
			'postgres',
			"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $pid AND state = 'active'"),
		"$how $name: the statement ends");
	like(slurp_file($node->logfile, $log_size), $message{$how}, "$how $name: with that error");
	ok($node->poll_query_until('postgres', $workers, '0'), "$how $name: no worker is left");
	$psql->finish;
	return;
}

sub begin_aggregate
{
	my ($psql, $pid) = begin_endless($node,
		'SET flake.engine = require; SELECT tag, sum(endless(id)) FROM t GROUP BY tag');

	$node->poll_query_until('postgres',
		"SELECT count(*) > 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
	  or die 'no worker started';
	return ($psql, $pid);
}

create_twins($node, 't');
insert_twins($node, 't', 1, 300000);
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION endless(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
	AS 'BEGIN PERFORM pg_sleep(1); RETURN id; END'});

for my $how (sort keys %message)
{
	my ($psql, $pid) = begin_copy($node, 't');
	interrupt($psql, $pid, $how, $pid, 'COPY');

	($psql, $pid) = begin_aggregate();
	interrupt($psql, $pid, $how, $pid, 'a leader');

	($psql, $pid) = begin_aggregate();
	interrupt($psql, $pid, $how,
		"(SELECT min(pid) FROM pg_stat_activity WHERE leader_pid = $pid)",
		'a worker');
}
same_as_heap($node, 't', 'the table is unchanged');
unlike(slurp_file($node->logfile), qr/WARNING|terminated by signal/, 'nothing leaked or crashed');

$node->stop;
done_testing();
