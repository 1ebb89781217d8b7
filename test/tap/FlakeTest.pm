# What the TAP scripts share: servers, sample rows, and ways to hurt both.
package FlakeTest;

use strict;
use warnings;

use Exporter 'import';
use File::Basename qw(dirname);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(start_node rows_sql create_twins insert_twins twins_sql digest_sql same_as_heap
  begin_endless begin_copy table_file read_bytes write_bytes restart_with_fault $PAGE $PAGE_HEADER);

our $PAGE = 8192;
our $PAGE_HEADER = 24;

# A running server with the extension. "conf" has more settings, "install_path" names another
# PostgreSQL, and other options go to init().
sub start_node
{
	my ($name, %options) = @_;
	my $conf = delete $options{conf} // '';
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => delete $options{install_path});

	$node->init(%options);
	$node->append_conf('postgresql.conf', "autovacuum = off\nlog_statement = none\n$conf");
	$node->start;

	# outcome() is a query's one value, or its SQLSTATE and message.
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION flake;
		CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE plpgsql AS $$
		DECLARE
			result text;
		BEGIN
			EXECUTE query INTO result;
			RETURN result;
		EXCEPTION WHEN OTHERS THEN
			RETURN SQLSTATE || ' ' || SQLERRM;
		END $$});
	return $node;
}

# Rows of about 20 bytes once encoded.
sub rows_sql
{
	my ($first, $last) = @_;

	return qq{
		SELECT i AS id, md5(i::text) AS hash, nullif(i % 7, 0) AS small,
			   (i % 1000 / 4.0)::numeric(8, 2) AS price, 'tag' || i % 5 AS tag
		FROM generate_series($first, $last) i};
}

# Creates an empty flake table and a heap table NAME_heap that is its oracle.
sub create_twins
{
	my ($node, $table, $persistence) = @_;
	my $none = rows_sql(1, 0);

	$persistence //= '';
	$node->safe_psql(
		'postgres', qq{
		CREATE $persistence TABLE $table USING flake AS $none;
		CREATE $persistence TABLE ${table}_heap USING heap AS $none});
	return;
}

# Statements in which "TWIN" stands for a table, first for the table and then for its twin.
sub twins_sql
{
	my ($table, $sql) = @_;

	return join '', map { ($sql =~ s/\bTWIN\b/$_/gr) . ";\n" } $table, "${table}_heap";
}

sub insert_twins
{
	my ($node, $table, $first, $last) = @_;

	$node->safe_psql('postgres',
		'BEGIN;' . twins_sql($table, 'INSERT INTO TWIN ' . rows_sql($first, $last)) . 'COMMIT');
	return;
}

# A query whose one value depends on every value of the sample rows in "source".
sub digest_sql
{
	my ($source) = @_;

	return "SELECT count(*) || ':' || "
	  . "coalesce(sum(hashtext(concat_ws(',', id, hash, small, price, tag))), 0) FROM $source";
}

sub same_as_heap
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($node, $table, $name) = @_;
	my $digest = digest_sql($table);
	my ($expected, @actual) = split /\n/,
	  $node->safe_psql('postgres',
		digest_sql("${table}_heap")
		  . "; SET flake.engine = off; $digest; SET flake.engine = force; $digest");

	return is_deeply(\@actual, [ $expected, $expected ], $name);
}

# Starts a statement that never ends by itself, and returns its psql's harness and its process id.
sub begin_endless
{
	my ($node, $sql) = @_;
	my ($pid, $error) = ('', '');
	my @commands = ('-c', 'SELECT pg_backend_pid()', '-c', $sql);
	my $psql = IPC::Run::start([ 'psql', '-XAtq', '-d', $node->connstr('postgres'), @commands ],
		'<', \undef, '>', \$pid, '2>', \$error,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	$psql->pump until $pid =~ /\n/;
	return ($psql, $pid + 0);
}

# The same for a COPY. It returns once that has written pages.
sub begin_copy
{
	my ($node, $table) = @_;
	my $size = $node->safe_psql('postgres', "SELECT pg_relation_size('$table')");
	my @running = begin_endless(
		$node, qq{
		SET flake.partition_rows = 20000;
		COPY $table FROM PROGRAM 'yes -- -1,lost,1,1,lost' (FORMAT csv)});

	$node->poll_query_until('postgres', "SELECT pg_relation_size('$table') > $size + 2 * $PAGE")
	  or die 'COPY wrote no pages';
	return @running;
}

sub table_file
{
	my ($node, $table) = @_;

	return $node->data_dir . '/'
	  . $node->safe_psql('postgres', "SELECT pg_relation_filepath('$table')");
}

sub read_bytes
{
	my ($path, $offset, $length) = @_;

	open my $file, '<:raw', $path or die "$path: $!";
	seek $file, $offset, 0 or die "$path: $!";
	read($file, my $bytes, $length) == $length or die "$path is too short";
	close $file;
	return $bytes;
}

sub write_bytes
{
	my ($path, $offset, $bytes) = @_;

	open my $file, '+<:raw', $path or die "$path: $!";
	seek $file, $offset, 0 or die "$path: $!";
	print {$file} $bytes;
	close $file or die "$path: $!";
	return;
}

# Restarts the server with faults.c loaded into it. That file lists the variables.
sub restart_with_fault
{
	my ($node, %variables) = @_;
	my $library = $node->basedir . '/faults.so';

	system_or_bail('cc', '-shared', '-fPIC', '-o', $library, dirname(__FILE__) . '/faults.c',
		'-ldl')
	  unless -e $library;
	$node->stop;
	local @ENV{ 'LD_PRELOAD', keys %variables } = ($library, values %variables);
	$node->start;
	return;
}

1;
