# A small application that runs twice: in schema "ours" on flake, and in "theirs" on heap.
package FlakeShop;

use strict;
use warnings;

use Exporter 'import';
use Test::More;

our @EXPORT = qw(in_both create_shop trade_sql trade compact_shop shop_digest_sql shop_is_right
  shop_works);

my %methods = (ours => 'flake', theirs => 'heap');
my $flake_relations = q{pg_class WHERE relnamespace = 'ours'::regnamespace
	AND relam = (SELECT oid FROM pg_am WHERE amname = 'flake') AND relkind <> 'p'};

# The same statements for each schema.
sub in_both
{
	my ($sql) = @_;

	return join '',
	  map { "SET search_path = $_; SET default_table_access_method = $methods{$_}; $sql;\n" }
	  sort keys %methods;
}

# Leaves paged, inline and deleted rows from both before and after a compaction.
sub create_shop
{
	my ($node, $database) = @_;

	$database //= 'postgres';
	$node->safe_psql(
		$database, 'CREATE SCHEMA ours; CREATE SCHEMA theirs;' . in_both(
			q{
		CREATE TABLE customers (id int PRIMARY KEY, fax text, name text UNIQUE, tags int[]);
		CREATE INDEX ON customers USING gin (tags);
		CREATE TABLE orders (
			id int PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE,
			price numeric(8, 2), tax numeric GENERATED ALWAYS AS (price * 0.2) STORED)
		PARTITION BY HASH (id);
		CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE INDEX ON orders (customer);
		CREATE TABLE notes (id int, note text);
		CREATE TABLE unused (id int);
		CREATE MATERIALIZED VIEW totals AS
		SELECT customer AS id, sum(price) FROM orders GROUP BY customer;
		CREATE UNIQUE INDEX ON totals (id)}));
	trade($node, 1, $database);
	compact_shop($node, $database);
	$node->safe_psql($database,
		in_both('ALTER TABLE customers DROP fax, ADD visits int NOT NULL DEFAULT 1'));
	trade($node, 2, $database);
	return;
}

# Each round has new keys, and changes rows of all earlier rounds.
sub trade_sql
{
	my ($round) = @_;
	my $first = $round * 10000;

	return in_both(
		qq{
		SET flake.partition_rows = 400;
		INSERT INTO customers (id, name, tags)
		SELECT i, md5(i::text), ARRAY[i % 10] FROM generate_series($first, $first + 999) i;
		INSERT INTO orders SELECT i, $first + i % 1000, i % 700 / 4.0
		FROM generate_series($first, $first + 2999) i;
		INSERT INTO customers (id, name) VALUES ($first + 1000, 'walk-in $round');
		INSERT INTO notes VALUES ($round, 'round $round');
		UPDATE customers SET tags = tags || $round WHERE id % 13 = $round;
		UPDATE orders SET price = price + 1, id = id + 5001 WHERE id % 17 = 0 AND id >= $first;
		DELETE FROM customers WHERE id % 19 = $round;
		DELETE FROM notes WHERE id = $round - 2;
		REFRESH MATERIALIZED VIEW CONCURRENTLY totals});
}

sub trade
{
	my ($node, $round, $database) = @_;

	$node->safe_psql($database // 'postgres', trade_sql($round));
	return;
}

# The VACUUM frees the pages that compaction has retired, if no snapshot needs them.
sub compact_shop
{
	my ($node, $database) = @_;

	$node->safe_psql(
		$database // 'postgres', qq{
		SELECT flake.compact(oid) FROM $flake_relations;
		VACUUM ours.customers, ours.orders, ours.notes, ours.totals});
	return;
}

sub shop_digest_sql
{
	my ($schema) = @_;
	my @sources = map { "$_ t WHERE id > 0" } qw(customers orders notes unused totals);

	return 'SELECT ' . join ', ',
	  map { "(SELECT count(*) || ':' || coalesce(sum(hashtext(t::text)), 0) FROM $schema.$_)" }
	  @sources, "customers t WHERE tags @> '{3}'", 'orders t WHERE customer % 2 = 0 AND customer > 0';
}

# Reads only, so it works on a standby. Returns the digest.
sub shop_is_right
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($node, $name, $database) = @_;
	my $ours = shop_digest_sql('ours');
	my ($expected, @actual) = split /\n/, $node->safe_psql(
		$database // 'postgres', shop_digest_sql('theirs') . qq{;
		SET jit = off; SET enable_indexscan = off; SET enable_bitmapscan = off;
		SET flake.engine = force; $ours;
		SET flake.engine = off; $ours;
		SET enable_seqscan = off; SET enable_bitmapscan = on; $ours;
		SET enable_bitmapscan = off; SET enable_indexscan = on; $ours;
		SELECT count(*) FROM $flake_relations;
		SELECT flake.check_table(oid) FROM $flake_relations});

	is_deeply(\@actual, [ ($expected) x 4, 6 ], $name);
	return $expected;
}

# Its constraints hold, and it can go on with this round and the next.
sub shop_works
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($node, $round, $name, $database) = @_;
	my (undef, undef, $errors) = $node->psql(
		$database // 'postgres', q{
		\set VERBOSITY sqlstate
		INSERT INTO ours.customers (id) SELECT min(id) FROM ours.customers;
		INSERT INTO ours.orders VALUES (1, -1)},
		on_error_stop => 0);

	like($errors, qr/23505.*23503/s, "$name: keys are enforced");
	trade($node, $round, $database);
	compact_shop($node, $database);
	trade($node, $round + 1, $database);
	shop_is_right($node, "$name: changes and compaction go on", $database);
	return;
}

1;
