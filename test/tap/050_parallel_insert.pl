# Parallel INSERT ... SELECT and CREATE TABLE AS: all that can go wrong with their workers.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use File::Copy qw(copy);
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'parallel_insert',
	conf => q{
	max_parallel_workers_per_gather = 2
	flake.skew_handling = force
	flake.engine = force
	flake.partition_rows = 2000});
my $workers = "FROM pg_stat_activity WHERE backend_type = 'parallel worker'";

create_twins($node, $_) for qw(source t);
insert_twins($node, 'source', 1, 10000);

# Every load below writes partitions, and then sleeps in some process for one of its last rows.
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION stall(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
	BEGIN
		IF id = 9999 THEN PERFORM pg_sleep(1000); END IF;
		RETURN id;
	END $$});

sub leaves_nothing
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	ok($node->poll_query_until('postgres', "SELECT count(*) = 0 $workers"), "$name: no worker stays");
	ok( $node->poll_query_until(
			'postgres', q{
			SELECT NOT EXISTS (SELECT FROM t) AND NOT EXISTS (SELECT FROM pg_ls_tmpdir())
				AND NOT EXISTS (SELECT FROM pg_ls_dir('base/pgsql_tmp', true, false))}),
		"$name: nor any row or file");
	return;
}

my %interruptions = (
	'a cancelled leader' => [ 'cancel', 'leader_pid', 'source', qr/canceling statement/ ],
	'a terminated leader' => [ 'terminate', 'leader_pid', 'source_heap', qr/terminating conn/ ],
	'a cancelled worker' => [ 'cancel', 'pid', 'source_heap', qr/canceling statement/ ],
	'a terminated worker' => [ 'terminate', 'pid', 'source', qr/ERROR: .*terminating/ ]);
for my $name (sort keys %interruptions)
{
	my ($how, $whom, $source, $message) = @{ $interruptions{$name} };
	my $log_size = -s $node->logfile;
	my ($psql) = begin_endless($node, "INSERT INTO t SELECT stall(id), hash FROM $source");

	$node->poll_query_until(
		'postgres', qq{
		SELECT pg_${how}_backend($whom) $workers
			AND EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep') LIMIT 1})
	  or die 'no worker started';
	$psql->finish;
	like(slurp_file($node->logfile, $log_size), $message, "$name ends the INSERT");
	leaves_nothing($name);
}

# Workers load the libraries that their leader has, and fail if one is gone.
my $library = $node->basedir . '/gone.so';
my $directory = $node->safe_psql('postgres', "SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'");
for my $source (qw(source source_heap))
{
	copy("$directory/dict_snowball.so", $library) or die "$library: $!";
	my (undef, undef, $messages) = $node->psql('postgres',
		"LOAD '$library';\n\\! rm '$library'\nINSERT INTO t SELECT * FROM $source");
	like($messages, qr/ERROR: .*gone\.so/, "workers that cannot start end the INSERT from $source");
	leaves_nothing('no start');
}

my $trace = q{
	SELECT count(*) FROM jsonb_array_elements(flake.skew_trace()::jsonb -> 'traceEvents') event
	WHERE event ->> 'name' = 'thread_name'};
cmp_ok($node->safe_psql('postgres', "CREATE TABLE first USING flake AS TABLE source_heap; $trace"),
	'>=', 3, 'the statement that loads the library has workers too');

$node->safe_psql('postgres',
	'SET temp_file_limit = 0;' . twins_sql('t', 'INSERT INTO TWIN SELECT * FROM source_heap'));
same_as_heap($node, 't', 'a load without temporary files is serial');

$node->safe_psql('postgres', twins_sql('t', 'INSERT INTO TWIN SELECT * FROM source'));
$node->stop('immediate');
$node->start;
same_as_heap($node, 't', "the workers' pages survive a crash");

$node->stop;
done_testing();
