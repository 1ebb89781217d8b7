# A hot standby follows changes, indexes and compaction, and takes over with prepared transactions.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeShop;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node(
	'primary',
	allows_streaming => 1,
	conf => "flake.retention = 0\nmax_prepared_transactions = 2");

create_shop($primary);
$primary->backup('base');
my $node = PostgreSQL::Test::Cluster->new('standby');
$node->init_from_backup($primary, 'base', has_streaming => 1);
$node->start;
my $before = shop_is_right($node, 'a standby reads the base backup');

# A snapshot on the primary keeps what the one on the standby needs.
my $ours = shop_digest_sql('ours');
my ($holder, $reader) = map { $_->background_psql('postgres') } $primary, $node;
$_->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $ours") for $holder, $reader;
trade($primary, 3);
$primary->safe_psql('postgres', 'SELECT flake.compact(relation) FROM flake.tables');
$primary->wait_for_catchup($node);
shop_is_right($node, 'it follows changes and compaction');
is($reader->query_safe($ours), $before, 'while an older snapshot keeps its rows');
$reader->query_safe('COMMIT');
$holder->quit;

compact_shop($primary);
trade($primary, 4);
$primary->safe_psql('postgres',
	'REINDEX TABLE CONCURRENTLY ours.customers; VACUUM FULL ours.orders');
$primary->wait_for_catchup($node);
my $settled = shop_is_right($node, 'it follows reused pages, new indexes and rewrites');
is($reader->query_safe($ours), $settled, 'also in a connection that has cached the past');
$reader->quit;

my %prepared = (
	kept => q{DELETE FROM customers WHERE id % 7 = 0;
		INSERT INTO customers (id, name) SELECT i, 'new ' || i FROM generate_series(1, 500) i},
	dropped => q{INSERT INTO customers (id, name) VALUES (501, 'never')});
$primary->safe_psql('postgres', 'BEGIN;' . in_both($prepared{$_}) . "PREPARE TRANSACTION '$_'")
  for sort keys %prepared;
$primary->wait_for_catchup($node);
is(shop_is_right($node, 'it is sound under prepared transactions'), $settled, 'and hides them');

$primary->stop('immediate');
$node->promote;

for my $case (
	[ 'an inserted key', 'INSERT INTO ours.customers (id) VALUES (250)' ],
	[ 'an inline key', 'INSERT INTO ours.customers (id) VALUES (501)' ],
	[ 'a deleted key', 'INSERT INTO ours.customers (id) VALUES (40005)' ],
	[ 'a deleted row', 'UPDATE ours.customers SET visits = 2 WHERE id = 40005' ])
{
	my ($what, $sql) = @$case;

	like(
		$node->safe_psql('postgres', "SET lock_timeout = 10; SELECT outcome('$sql RETURNING 1')"),
		qr/^55P03 /, "once promoted, it waits for $what of a prepared transaction");
}

# Neither may take the prepared transactions' pages or index entries.
compact_shop($node);
$node->safe_psql(
	'postgres',
	in_both(q{INSERT INTO customers (id, name) SELECT i, i FROM generate_series(1001, 4000) i}));
$node->safe_psql('postgres', "COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'dropped'");
shop_is_right($node, 'they commit and roll back after upkeep');
shop_works($node, 5, 'promoted');

$node->stop;
done_testing();
