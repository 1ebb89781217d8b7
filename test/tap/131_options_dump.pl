# Options survive pg_dump, on a server that does not preload flake.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $options = 'SELECT relation::text, options FROM flake.tables ORDER BY 1';

# pg_dump has to put this function after the table, and so after its label.
$node->safe_psql(
	'postgres', q{
	CREATE ROLE keeper LOGIN;
	GRANT CREATE ON SCHEMA public TO keeper;
	SET ROLE keeper;
	CREATE TABLE sales (gone int, id int, day timestamp) USING flake;
	CREATE FUNCTION bucket(int, sales = NULL) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 % 10;
	SELECT flake.set_options('sales', '3 days', '{bucket(id), day::date}', false);
	CREATE TABLE whole (a int) PARTITION BY LIST (a);
	CREATE TABLE part PARTITION OF whole DEFAULT USING flake;
	SELECT flake.set_options('whole', '5 days', '{a}'), flake.set_options('part', '0');
	CREATE MATERIALIZED VIEW kept USING flake AS SELECT 1 AS a;
	SELECT flake.set_options('kept', cluster_by => '{a}');
	INSERT INTO sales SELECT 0, i, '2026-01-01' FROM generate_series(1, 300) i});

# Each is the first statement of its connection.
$node->safe_psql('postgres', $_) for 'ALTER TABLE sales DROP gone', 'ALTER TABLE whole RENAME a TO b';
$node->safe_psql('postgres', 'ALTER TABLE sales RENAME day TO "Day"');
my $expected = $node->safe_psql('postgres', $options);
is( $expected,
	join("\n",
		'kept|{"cluster_by": ["a"]}',
		'part|{"retention": "00:00:00", "cluster_by": ["b"]}',
		'sales|{"retention": "3 days", "cluster_by": ["public.bucket(id)", "(\"Day\")::date"], "auto_cluster": false}'),
	'flake.tables shows the options');

sub restore
{
	my ($database, $role, @selection) = @_;
	my $file = $node->basedir . "/$database.dump";

	$node->safe_psql('postgres', "CREATE DATABASE $database OWNER keeper");
	$node->safe_psql($database, 'CREATE EXTENSION flake') if @selection;
	$node->command_ok([ 'pg_dump', '-Fc', '-f', $file, @selection, 'postgres' ], "$database: dump");
	$node->command_ok([ 'pg_restore', '--exit-on-error', "--role=$role", '-d', $database, $file ],
		"$database: restore");
	return;
}

restore('everything', $node->safe_psql('postgres', 'SELECT current_user'));
is($node->safe_psql('everything', $options), $expected, 'a whole database keeps them');
is($node->safe_psql('everything', q{SELECT partitions FROM flake.clustering_info('sales')}),
	1, 'and its keys work');

restore('tables', 'keeper', map { ('-t', $_) } qw(sales whole part kept));
is($node->safe_psql('tables', $options), $expected, 'so do single tables, restored by their owner');

done_testing();
