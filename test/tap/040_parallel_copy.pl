# Parallel COPY: from a client, its progress, the hint, and all that can go wrong with its workers.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'parallel_copy',
	conf => q{
	dynamic_shared_memory_type = posix
	max_parallel_workers_per_gather = 2
	flake.skew_handling = auto
	flake.partition_rows = 24000});
my $no_memory = $node->basedir . '/no_memory';
my $no_fork = $node->basedir . '/no_fork';
my $file = $node->basedir . '/rows.csv';
my $rows = 72000;
my $load = q{LOAD 'flake'};
my $copy = "COPY t FROM '$file' (FORMAT csv)";
my $workers = "FROM pg_stat_activity WHERE backend_type = 'parallel worker'";

# The processes in the connection's last trace.
my $team = q{
	SELECT count(*) FROM jsonb_array_elements(flake.skew_trace()::jsonb -> 'traceEvents') event
	WHERE event ->> 'name' = 'thread_name' AND event #>> '{args,name}' LIKE '%: COPY to t'};

# Runs a script after emptying the table, and returns what it prints and its messages.
sub run_script
{
	my ($script) = @_;

	$node->safe_psql('postgres', 'TRUNCATE t');
	my (undef, $output, $messages) = $node->psql('postgres', $script, on_error_stop => 0);
	return ($output, $messages);
}

sub leaves_nothing
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	ok($node->poll_query_until('postgres', "SELECT count(*) = 0 $workers"), "$name: no worker stays");
	is($node->safe_psql('postgres', 'SELECT count(*) FROM t'), 0, "$name: nor any row");
	return;
}

restart_with_fault($node, FAULT_MEMORY => $no_memory, FAULT_FORK => $no_fork);
create_twins($node, 't');
$node->safe_psql(
	'postgres', "INSERT INTO t_heap @{[ rows_sql(1, $rows) ]};
	COPY t_heap TO '$file' (FORMAT csv)");
my $text = slurp_file($file);
my $digest = $node->safe_psql('postgres', digest_sql('t_heap'));

sub has_all_rows
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	return is($node->safe_psql('postgres', digest_sql('t')), $digest, $name);
}

my ($output, $messages) = run_script(
	qq{$load;
	COPY t FROM STDIN (FORMAT csv);\n$text\\.
	\\echo :ROW_COUNT
	$team;
	SELECT count(*), min(rows) FROM flake.partitions;
	SET flake.engine = off;
	SELECT count(*) FROM (SELECT id, row_number() OVER () AS n FROM t) r WHERE id <> n});
is($output, "$rows\n3\n3|24000\n0", 'a client loads full partitions in order, with two workers');
is($messages, '', 'and hears nothing else');
has_all_rows('they have its rows');

($output, $messages) =
  run_script("$load; COPY t FROM STDIN (FORMAT csv);\n${text}bad\n$text\\.\nSELECT 'in step'");
like($messages, qr/CONTEXT:  COPY t, line @{[ $rows + 1 ]}, column id: "bad"$/, 'a bad line');
is($output, 'in step', 'leaves the connection usable');
leaves_nothing('a bad line');

# The hint
($output, $messages) = run_script("$copy; $copy");
is(() = $messages =~ /NOTICE: .*not running in parallel\nDETAIL: .*\nHINT: .*preload/g,
	1, 'only the COPY that loads the library has the hint');
for my $start ('SET max_parallel_workers_per_gather = 0', 'SET flake.partition_rows = 131072')
{
	($output, $messages) = run_script("$start; $copy");
	is($messages, '', "and none after $start");
}

# Progress, while a program waits for a pipe to be closed
my $pipe = $node->basedir . '/pipe';
mkfifo($pipe, oct 600) or die "$pipe: $!";
$node->safe_psql('postgres', 'TRUNCATE t');
my ($psql, $pid) = begin_endless($node, qq{$load; COPY t FROM PROGRAM 'cat "$file" "$pipe"' CSV});
ok( $node->poll_query_until(
		'postgres', qq{
		SELECT count(*) = 1 AND bool_and(pid = $pid AND type = 'PROGRAM'
			AND tuples_processed >= 24000 AND bytes_processed > @{[ length($text) * 0.8 ]})
		FROM pg_stat_progress_copy
		HAVING (SELECT count(*) $workers AND query LIKE '%COPY%') = 2}),
	'the leader alone reports progress, for all');
append_to_file($pipe, '');
$psql->finish;
has_all_rows('and then finishes');

my %interruptions = (
	'a cancelled leader' => [ 'cancel', 'leader_pid', qr/canceling statement/ ],
	'a terminated leader' => [ 'terminate', 'leader_pid', qr/terminating connection/ ],
	'a cancelled worker' => [ 'cancel', 'pid', qr/canceling statement/ ],
	'a terminated worker' => [ 'terminate', 'pid', qr/ERROR: .*terminating/ ]);
for my $name (sort keys %interruptions)
{
	my ($how, $whom, $message) = @{ $interruptions{$name} };

	$node->safe_psql('postgres', 'TRUNCATE t');
	my $log_size = -s $node->logfile;
	($psql, $pid) =
	  begin_endless($node, "$load; COPY t FROM PROGRAM 'yes -- -1,lost,1,1,lost' (FORMAT csv)");
	$node->poll_query_until('postgres',
		"SELECT pg_${how}_backend($whom) $workers AND query LIKE '%COPY%' LIMIT 1")
	  or die 'no worker started';
	$psql->finish;
	like(slurp_file($node->logfile, $log_size), $message, "$name ends the COPY");
	leaves_nothing($name);
}

($output, $messages) = run_script("$load;\n\\! touch '$no_fork'\n$copy");
unlink $no_fork;
like($messages, qr/ERROR: .*parallel worker/, 'workers that never start end the COPY');
leaves_nothing('no start');

($output, $messages) = run_script("$load; SET max_parallel_workers = 0; $copy; $team");
is("$output$messages", 1, 'without a free worker the leader loads alone');
has_all_rows('all rows');

# Any write needs a little shared memory, once.
($output, $messages) = run_script(
	"BEGIN; INSERT INTO t VALUES (0); ROLLBACK;\n\\! touch '$no_memory'\n$copy; $team");
unlink $no_memory;
is("$output$messages", 1, 'and so it does without shared memory');
has_all_rows('all rows again');

$node->stop;
done_testing();
