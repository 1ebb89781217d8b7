# A copied database and a re-created extension share nothing with their originals.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeShop;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('copies');

$node->safe_psql('postgres', 'CREATE DATABASE original TEMPLATE postgres');
create_shop($node, 'original');
my $digest = shop_is_right($node, 'the original', 'original');

my @strategies = ('wal_log', 'file_copy');
$node->safe_psql('postgres', "CREATE DATABASE $_ TEMPLATE original STRATEGY $_") for @strategies;
$node->stop('immediate');
$node->start;

# The copies have the same store ids and row numbers, yet this must not hold them up.
my $session = $node->background_psql('original');
$session->query_safe('BEGIN;' . trade_sql(3));
for my $copy (@strategies)
{
	$node->safe_psql('postgres', "ALTER DATABASE $copy SET lock_timeout = '60s'");
	is(shop_is_right($node, "$copy: the copy is sound", $copy), $digest, "$copy: and complete");
	shop_works($node, 3, $copy, $copy);
}
$session->query_safe('ROLLBACK');
is(shop_is_right($node, 'the original is sound', 'original'), $digest, 'and unchanged');

# This connection has cached the tables, and where the catalog is.
my $drop = 'SET client_min_messages = warning; DROP EXTENSION flake CASCADE';
my $recreate = q{
	CREATE EXTENSION flake;
	CREATE TABLE ours.t (id int PRIMARY KEY, n int) USING flake;
	INSERT INTO ours.t SELECT i, i FROM generate_series(1, 1000) i;
	INSERT INTO ours.t VALUES (0, 7);
	DELETE FROM ours.t WHERE id > 100};
my $total = 'SELECT sum(n) FROM ours.t';

$session->query_safe("BEGIN; DELETE FROM ours.notes; $drop; $recreate; ROLLBACK");
is($session->query_safe(shop_digest_sql('ours')), $digest, 'DROP EXTENSION can be rolled back');

$session->query_safe("$drop; $recreate");
is($session->query_safe($total), 5057, 'the extension works again in the same connection');
$session->query_safe("BEGIN; UPDATE ours.t SET n = 0; $drop; $recreate; COMMIT");
is($session->query_safe($total), 5057, 'and in the transaction that had changed a table');

$node->safe_psql('original', "$drop; $recreate; UPDATE ours.t SET n = n + 1");
$session->query_safe("SELECT flake.compact('ours.t')");
is($session->query_safe($total), 5158, 'and after another connection has re-created it');
is($session->query_safe("SELECT count(*) FROM flake.check_table('ours.t')"), 0, 'without damage');

$session->query_safe("BEGIN; INSERT INTO ours.t VALUES (-1, 0); $drop; COMMIT");
is( $session->query_safe(
		"SELECT count(*) FROM pg_class WHERE relnamespace::regnamespace::text IN ('ours', 'flake')"
		  . " AND relkind IN ('r', 'm', 'S')"),
	0,
	'dropping it leaves no table behind');
$session->quit;

$node->stop;
done_testing();
