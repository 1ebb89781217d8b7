# A dump restores to the same rows, indexes and constraints, in flake tables or in heap ones.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeShop;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('dump');
my $directory = $node->basedir;

create_shop($node);
my $digest = shop_is_right($node, 'the original');

sub restore
{
	my ($database, @command) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->command_ok([ @command, "--dbname=$database" ], "$database: the restore succeeds");
	is($node->safe_psql($database, shop_digest_sql('ours')), $digest, "$database: with all rows");
	return;
}

$node->command_ok([ 'pg_dump', '-Fd', '--jobs=2', '--no-sync', "--file=$directory/dump", 'postgres' ],
	'a parallel dump');
restore('parallel', 'pg_restore', '--jobs=3', '--exit-on-error', "$directory/dump");
shop_is_right($node, 'parallel: in flake tables, with indexes', 'parallel');
shop_works($node, 3, 'parallel', 'parallel');

# It drops the extension and creates it again, in the connection that then loads the rows. On heap
# too, it cannot drop a partitioned table's key.
$node->safe_psql('parallel', in_both('DROP TABLE orders CASCADE'));
$node->command_ok(
	[ 'pg_restore', '--clean', '--if-exists', '--single-transaction', '-dparallel', "$directory/dump" ],
	'a restore over the changed copy');
is(shop_is_right($node, 'leaves a sound one', 'parallel'), $digest, 'with the dumped rows');

restore('as_heap', 'pg_restore', '--no-table-access-method', '--exit-on-error', "$directory/dump");
is($node->safe_psql('as_heap', 'SELECT count(*) FROM flake.tables'), 0, 'as_heap: in no flake table');

$node->command_ok(
	[ 'pg_dump', '--rows-per-insert=50', '--no-sync', "--file=$directory/dump.sql", 'postgres' ],
	'a dump as INSERT statements');
unlike(slurp_file("$directory/dump.sql"), qr/_catalog\b(?<!pg_catalog)/, 'has no part of the catalog');
restore('inserts', 'psql', '-Xq', '--set=ON_ERROR_STOP=1', "--file=$directory/dump.sql");
shop_is_right($node, 'inserts: in flake tables, with indexes', 'inserts');

# pg_dump's workers import its snapshot, however much has happened since.
my $exporter = $node->background_psql('postgres');
my $snapshot =
  $exporter->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');
trade($node, 3);
compact_shop($node);
trade($node, 4);
$node->command_ok(
	[ 'pg_dump', '-Fd', '--jobs=2', '--no-sync', "--snapshot=$snapshot", "--file=$directory/old", 'postgres' ],
	'a dump of a snapshot from before a compaction');
$exporter->quit;
restore('old', 'pg_restore', '--jobs=2', '--exit-on-error', "$directory/old");

$node->stop;
done_testing();
