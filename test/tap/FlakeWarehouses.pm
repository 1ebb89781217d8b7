# What the TAP scripts on warehouses share. A gate is an advisory lock that the script holds.
package FlakeWarehouses;

use strict;
use warnings;

use Exporter 'import';
use FlakeDetached;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(usleep);

our @EXPORT = qw(start_warehouses use_server close_gates open_gates begin_in begin_running
  begin_queued outcome_of load_of until_true stop_gatekeeper);

my $node;
my $gatekeeper;

sub stop_gatekeeper
{
	$gatekeeper->quit if $gatekeeper;
	undef $gatekeeper;
	return;
}

sub use_server
{
	stop_gatekeeper();
	$node = use_node(@_);
	$gatekeeper = $node->background_psql('postgres');
	return $node;
}

# Every process that calls gate() waits there, workers too.
sub start_warehouses
{
	my ($name, $conf, %options) = @_;
	my $server = start_service(
		$name, qq{
		max_connections = 30
		deadlock_timeout = 50ms
		parallel_setup_cost = 0
		parallel_tuple_cost = 0
		max_parallel_workers_per_gather = 8
		$conf}, %options);

	sql(q{
		SET flake.partition_rows = 500;
		CREATE TABLE one USING flake AS SELECT 1 AS i;
		CREATE TABLE many USING flake AS SELECT generate_series(1, 20000) AS i;
		CREATE FUNCTION gate(number int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
		BEGIN
			PERFORM pg_advisory_xact_lock_shared(number);
			RETURN 1;
		END $$});
	return use_server($server);
}

sub close_gates { return $gatekeeper->query_safe(join ';', map { "SELECT pg_advisory_lock($_)" } @_); }
sub open_gates { return $gatekeeper->query_safe(join ';', map { "SELECT pg_advisory_unlock($_)" } @_); }

# As await(), but in one connection, and so sooner.
sub until_true
{
	my ($condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until ($gatekeeper->query_safe("SELECT coalesce((SELECT $condition), false)") eq 't')
	{
		die "never true: $condition" if time > $deadline;
		usleep(5_000);
	}
	return 1;
}

# Starts a connection that runs the commands in a warehouse.
sub begin_in
{
	my ($warehouse, @commands) = @_;
	my $client = { output => '', error => '' };

	$client->{psql} = IPC::Run::start(
		[
			'psql', '-XAtq', '-v', 'VERBOSITY=verbose', '-d', $node->connstr($FlakeSql::DATABASE),
			map { ('-c', $_) } "SET flake.warehouse = '$warehouse'; SELECT pg_backend_pid()", @commands
		],
		'<', \undef, '>', \$client->{output}, '2>', \$client->{error},
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	$client->{psql}->pump until $client->{output} =~ s/^(\d+)\n// && ($client->{pid} = $1);
	return $client;
}

# The same, but these return once it waits for a lock, or in the queue.
sub begin_running
{
	my $client = begin_in(@_);

	until_true("pg_blocking_pids($client->{pid}) <> '{}'");
	return $client;
}

sub begin_queued
{
	my $client = begin_in(@_);

	until_true("state = 'queued' FROM flake.warehouse_queue WHERE pid = $client->{pid}");
	return $client;
}

# Waits for its end. Returns its first error, or else its rows.
sub outcome_of
{
	my ($client) = @_;

	$client->{psql}->finish;
	return $client->{error} =~ /^(?:ERROR|FATAL):  (.*)/m ? $1 : $client->{output} =~ s/\s+$//r;
}

sub load_of
{
	my ($warehouse) = @_;

	return $gatekeeper->query_safe(
		qq{SELECT format('running %s, queued %s, workers %s', running, queued, workers_in_use)
		FROM flake.warehouses WHERE name = '$warehouse'});
}

1;
