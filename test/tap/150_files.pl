# Loading files: progress, faults of workers, a fresh connection's TRUNCATE, crashes, dumps, and
# links that appear while a load waits.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'files',
	conf => q{
	max_parallel_workers_per_gather = 2
	flake.partition_rows = 20000});
use_node($node);
my $box = $node->basedir . '/box';
my $outside = $node->basedir . '/outside';
my $workers = "FROM pg_stat_activity WHERE backend_type = 'parallel worker'";

sub status
{
	my ($table, $file) = @_;

	return sql("SELECT status FROM flake.copy_into('$table', '\@box/$file')");
}

# Holds the lock that gate() waits for, until the returned function is called.
sub close_gate
{
	my ($psql, $pid) = begin_endless($node, 'SELECT pg_advisory_lock(1), pg_sleep(1000)');

	$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory'")
	  or die 'the gate is not closed';
	return sub { sql("SELECT pg_terminate_backend($pid)"); $psql->finish; };
}

sub await_gate
{
	$node->poll_query_until('postgres',
		"SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
	  or die 'the load does not reach the gate';
	return;
}

# Starts a load, and once the gate holds it up returns its process id and a function for its outcome.
sub begin_load
{
	my ($call) = @_;
	my ($psql, $pid) = begin_endless(
		$node, qq{
		DO \$\$ DECLARE
			result text := outcome(\$q\$SELECT sum(rows_loaded) FROM flake.copy_into($call)\$q\$);
		BEGIN
			INSERT INTO results VALUES (result);
		END \$\$});

	await_gate();
	return ($pid, sub { $psql->finish; return sql('DELETE FROM results RETURNING *'); });
}

mkdir $_ or die "$_: $!" for $box, $outside, "$box/in", "$box/in/sub";
append_to_file("$box/small.csv", "id\n1\n");
append_to_file("$outside/b.csv", "id\n666\n");
create_twins($node, 't');
sql(qq{
	CREATE SERVER box FOREIGN DATA WRAPPER flake_stage OPTIONS (url 'file://$box');
	INSERT INTO t_heap @{[ rows_sql(1, 50000) ]};
	COPY t_heap TO '$box/big.csv' (FORMAT csv, HEADER);
	CREATE TABLE results (result text);
	CREATE FUNCTION gate(id int, at int) RETURNS boolean STABLE PARALLEL SAFE LANGUAGE plpgsql AS \$\$
	BEGIN
		IF id = at THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN true;
	END \$\$;
	CREATE TABLE gated (id int CHECK (gate(id, 5000))) USING flake;
	CREATE TABLE gated_heap (id int CHECK (gate(id, 5000)))});
my $bytes = -s "$box/big.csv";

is( sql(q{SELECT rows_loaded FROM flake.copy_into('t', '@box/big.csv');
		SELECT flake.skew_trace() LIKE '%files to t%'}),
	"50000\nt", 'a file of some megabytes gets workers');
same_as_heap($node, 't', 'and loads as COPY wrote it');

for my $table ('gated', 'gated_heap')
{
	my $open = close_gate();
	my (undef, $finish) = begin_load("'$table', '\@box/big.csv'");

	ok( $node->poll_query_until(
			'postgres', qq{
			SELECT count(*) = 1 AND bool_and(relid = '$table'::regclass AND command = 'COPY FROM'
				AND type = 'FILE' AND bytes_total = $bytes AND bytes_processed BETWEEN 1 AND $bytes
				AND tuples_processed BETWEEN 4096 AND 49999)
			FROM pg_stat_progress_copy}),
		"$table: progress is shown");
	$open->();
	is($finish->(), 50000, "$table: the load goes on");
}

# The first unit is always a worker's.
for my $case ([ 'pg_cancel_backend', 0 ], [ 'pg_terminate_backend', 1 ])
{
	my ($signal, $hits_worker) = @$case;

	sql('TRUNCATE gated');
	my $open = close_gate();
	my ($pid, $finish) = begin_load(q{'gated', '@box/big.csv', on_error => 'continue'});

	sql($hits_worker ? "SELECT $signal(pid) $workers" : "SELECT $signal($pid)");
	$finish->();
	$open->();
	is( sql(qq{SELECT count(*), (SELECT count(*) FROM flake.load_history WHERE relation = 'gated'::regclass)
			FROM gated}),
		'0|0', "$signal leaves no row and no history");
	ok($node->poll_query_until('postgres', "SELECT count(*) = 0 $workers"), 'nor any worker');
}

# The second file is listed, and then replaced while the first is being loaded.
my %swaps = (
	'a link' => [ sub { unlink "$box/in/sub/b.csv"; symlink "$outside/b.csv", "$box/in/sub/b.csv" }, '42501' ],
	'a linked directory' => [ sub { rename "$box/in/sub", "$box/old"; symlink $outside, "$box/in/sub" }, '42501' ],
	'a pipe' => [ sub { unlink "$box/in/sub/b.csv"; mkfifo("$box/in/sub/b.csv", oct(600)) }, '55006' ],
	'more text' => [ sub { append_to_file("$box/in/sub/b.csv", "3\n"); 1 }, '55006' ]);
append_to_file("$box/in/a.csv", "id\n5000\n");
for my $name (sort keys %swaps)
{
	my ($swap, $state) = @{ $swaps{$name} };

	unlink "$box/in/sub" and mkdir "$box/in/sub" if -l "$box/in/sub";
	unlink "$box/in/sub/b.csv";
	append_to_file("$box/in/sub/b.csv", "id\n2\n");
	my $open = close_gate();
	my (undef, $finish) = begin_load(q{'gated', '@box/in'});

	$swap->() or die "$name: $!";
	$open->();
	like($finish->(), qr/^$state /, "$name in a listed file's place is an error");
}

# Each statement here has a connection of its own, which has not loaded the library.
sql(q{
	CREATE TABLE plain (id int);
	CREATE TABLE columnar (id int) USING flake;
	CREATE TABLE parted (id int) PARTITION BY LIST (id);
	CREATE TABLE part PARTITION OF parted DEFAULT USING flake;
	CREATE UNLOGGED TABLE unlogged_plain (id int);
	CREATE UNLOGGED TABLE unlogged_columnar (id int) USING flake});
for my $table ('plain', 'columnar', 'parted')
{
	status($table, 'small.csv');
	sql("VACUUM FULL $table");
	is(status($table, 'small.csv'), 'skipped', "$table: the history outlasts VACUUM FULL");
	sql("TRUNCATE $table");
	is(status($table, 'small.csv'), 'loaded', "$table: but not TRUNCATE");
}

my @tables = ('columnar', 'unlogged_plain', 'unlogged_columnar');
status($_, 'small.csv') for @tables;
is(join(' ', map { status($_, 'small.csv') } @tables), 'skipped skipped skipped', 'unlogged tables have a history');
$node->stop('immediate');
$node->start;
is( join(' ', map { status($_, 'small.csv') } @tables),
	'skipped loaded loaded',
	'which a crash takes along with their rows');

sql('CREATE ROLE reader; GRANT USAGE ON FOREIGN SERVER box TO reader; CREATE DATABASE restored');
my ($dump) = run_command([ 'pg_dump', '--exclude-table-data=[tg]*', $node->connstr('postgres') ]);
unlike($dump, qr/forget_loads/, 'the internal trigger is not dumped');
$node->safe_psql('restored', $dump);
is( $node->safe_psql(
		'restored', q{SET ROLE reader; SELECT doc FROM flake.read_files('@box/small.csv')}),
	'{"id": "1"}', 'a restored stage works, with its privileges');

$node->safe_psql('postgres', 'CREATE DATABASE brief');
is( $node->safe_psql(
		'brief', qq{
		CREATE EXTENSION flake;
		CREATE TABLE plain (id int);
		SELECT status FROM flake.copy_into('plain', '$box/small.csv');
		DROP EXTENSION flake;
		TRUNCATE plain;
		SELECT count(*) FROM pg_trigger}),
	"loaded\n0", 'the trigger goes with the extension');

done_testing();
