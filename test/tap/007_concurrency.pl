# Readers go around the buffers while writers fill and evict them, and always see whole commits.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('concurrency', conf => "shared_buffers = 1MB\nflake.partition_rows = 700");
my $rows = rows_sql(1, 1000);

create_twins($node, 't');
my (undef, $sum) = split /:/, $node->safe_psql('postgres', digest_sql("($rows) sample"));

# All clients begin by racing to give the empty file its first page. Dividing by false fails.
my $digest = digest_sql('t');
$node->pgbench(
	'--no-vacuum --client=4 --transactions=12',
	0,
	[qr{processed: 48/48}],
	[qr/^$/],
	'concurrent writers and readers',
	{
		'007_write_and_read' => qq{
		INSERT INTO t $rows;
		BEGIN;
		INSERT INTO t $rows;
		ROLLBACK;
		SELECT 1 / (split_part(digest, ':', 1)::numeric * $sum =
					split_part(digest, ':', 2)::numeric * 1000)::int
		FROM ($digest) result(digest);}
	});

is($node->safe_psql('postgres', $digest), '48000:' . 48 * $sum, 'every commit is there once');
is($node->safe_psql('postgres', 'SELECT count(DISTINCT ctid) FROM t'),
	48000, 'no row number is used twice');

# Inline rows of different transactions interleave in their numbers, and with partitions.
$node->pgbench(
	'--no-vacuum --client=4 --transactions=100',
	0,
	[qr{processed: 400/400}],
	[qr/^$/],
	'concurrent small writers',
	{
		'007_small_writes' => q{
		\set rows 1 + random(0, 9) / 9 * 70
		BEGIN;
		INSERT INTO t (id) VALUES (-1);
		INSERT INTO t (id) SELECT 0 FROM generate_series(1, :rows);
		INSERT INTO t (id) VALUES (-2);
		COMMIT;
		SELECT 1 / (sum(id) * 2 = count(*) * -3)::int FROM t WHERE id < 0;}
	});
is($node->safe_psql('postgres', 'SELECT count(DISTINCT ctid) FROM t WHERE id < 0'),
	800, 'every inline row is there once');

$node->stop;
done_testing();
