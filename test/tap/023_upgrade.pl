# pg_upgrade carries tables, indexes and the catalog over, with the transaction ids in it.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeShop;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

# FLAKE_UPGRADE_FROM may name an installation of an earlier major version that has flake.
my %options = (extra => ['--data-checksums']);
my $old = start_node('old', %options, install_path => $ENV{FLAKE_UPGRADE_FROM});

# The catalog's ids have 64 bits, which a new cluster's would not match by chance.
create_twins($old, 'early');
$old->safe_psql('postgres', q{SELECT flake.create_stream('unread', 'early')});
insert_twins($old, 'early', 1, 1000);
$old->stop;
$old->command_ok([ 'pg_resetwal', '--epoch=3', $old->data_dir ], 'the old cluster has an epoch');
$old->start;

create_shop($old);
create_twins($old, 'volatile', 'UNLOGGED');
insert_twins($old, 'volatile', 1, 1000);
$old->safe_psql('postgres', 'BEGIN;' . trade_sql(3) . 'ROLLBACK');
my $digest = shop_is_right($old, 'the original');
my $last_id = 'SELECT max(last_statement_id) FROM flake.commit_catalog';
my $old_id = $old->safe_psql('postgres', "INSERT INTO ours.unused VALUES (0); $last_id");
my $time = $old->safe_psql('postgres', 'SELECT now()');
$old->safe_psql(
	'postgres', q{
	CREATE TYPE mood AS ENUM ('low', 'high');
	SELECT flake.clone_table('early', 'dropped');
	ALTER TABLE dropped ADD mood mood DEFAULT 'high';
	DROP TABLE dropped;
	SELECT flake.create_warehouse('bi', 'xsmall', max_concurrency => 3);
	VACUUM FULL early});
my $old_programs = $old->config_data('--bindir');
$old->stop;

my $node = PostgreSQL::Test::Cluster->new('new');
$node->init(%options);
$node->append_conf('postgresql.conf', 'autovacuum = off');
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-bindir' => $old_programs,
		'--old-datadir' => $old->data_dir,
		'--old-port' => $old->port,
		'--new-datadir' => $node->data_dir,
		'--new-port' => $node->port,
		'--socketdir' => $node->host
	],
	'pg_upgrade succeeds');
$node->start;

is(shop_is_right($node, 'the tables are sound'), $digest, 'and have the same rows');
same_as_heap($node, 'early', 'also those of an earlier epoch');
same_as_heap($node, 'volatile', 'and an unlogged table');
is($node->safe_psql('postgres', 'SELECT count(*) FROM unread; DROP VIEW unread'),
	1000, 'a stream keeps its offset');
is( $node->safe_psql(
		'postgres', "SELECT flake.undrop_table('dropped'); SELECT count(hash), max(mood) FROM dropped"),
	"dropped\n1000|high",
	'a dropped clone returns');
is( $node->safe_psql('postgres', digest_sql("flake.at(NULL::early, '$time')")),
	$node->safe_psql('postgres', digest_sql('early_heap')),
	'a holder still has the past');
is( $node->safe_psql(
		'postgres',
		'SET flake.warehouse = bi; SELECT size, max_concurrency, running FROM flake.warehouses, early LIMIT 1'),
	'xsmall|3|1',
	'a warehouse is kept');
cmp_ok(
	$node->safe_psql(
		'postgres', 'INSERT INTO ours.unused VALUES (0); SELECT flake.last_statement_id()'),
	'>', $old_id,
	'no statement id is used again');
shop_works($node, 3, 'upgraded');

$node->safe_psql('postgres',
	'SET flake.retention = 0; DROP SCHEMA ours CASCADE; DROP TABLE early, volatile, dropped');
is($node->safe_psql('postgres', 'SELECT count(*) FROM flake.commit_catalog'),
	0, 'dropping the tables empties the catalog');

$node->stop;
done_testing();
