# Flake tables as the target of a logical subscription, and the guard on published ones.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node('source', allows_streaming => 'logical',
	conf => 'logical_decoding_work_mem = 64kB');
my $target = start_node('target', conf => 'wal_retrieve_retry_interval = 100ms');
my $source_address = $source->connstr('postgres');
my $columns = 'id int NOT NULL, hash text, small int, price numeric(8, 2), tag text';
my @tables = qw(keyed by_index by_row parted);

sub for_each_table
{
	my ($sql) = @_;

	return join ';', map { $sql =~ s/\@/$_/gr } @tables;
}

sub subscribe
{
	my ($name) = @_;

	$target->safe_psql(
		'postgres', qq{
		CREATE SUBSCRIPTION $name CONNECTION \$\$$source_address\$\$ PUBLICATION $name
		WITH (streaming = on)});
	$target->poll_query_until('postgres',
		"SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel")
	  or die 'the initial copy did not finish';
	return;
}

sub target_follows
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;
	my $digests = for_each_table(digest_sql('@ WHERE id > 0'));

	$source->wait_for_catchup('feed');
	return is($target->safe_psql('postgres', $digests),
		$source->safe_psql('postgres', $digests), $name);
}

for ([ $source, 'heap' ], [ $target, 'flake' ])
{
	my ($node, $method) = @$_;

	$node->safe_psql(
		'postgres', qq{
		SET default_table_access_method = $method;
		CREATE TABLE keyed ($columns, PRIMARY KEY (id));
		CREATE TABLE by_index ($columns);
		CREATE UNIQUE INDEX identity ON by_index (id);
		ALTER TABLE by_index REPLICA IDENTITY USING INDEX identity;
		CREATE TABLE by_row ($columns);
		ALTER TABLE by_row REPLICA IDENTITY FULL;});
}

# Only the target's is partitioned, so that the apply worker routes and moves rows.
$source->safe_psql('postgres', "CREATE TABLE parted ($columns, PRIMARY KEY (id))");
$target->safe_psql(
	'postgres', qq{
	CREATE TABLE parted ($columns, PRIMARY KEY (id)) PARTITION BY RANGE (id);
	CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (500) USING flake;
	CREATE TABLE parted_high PARTITION OF parted DEFAULT USING flake});

$source->safe_psql('postgres',
		for_each_table('INSERT INTO @ ' . rows_sql(1, 1000))
	  . '; CREATE PUBLICATION feed FOR TABLE '
	  . join(',', @tables));
subscribe('feed');
target_follows('the initial copy');

$source->safe_psql(
	'postgres',
	for_each_table(
		'INSERT INTO @ ' . rows_sql(1001, 1010) . q{;
		UPDATE @ SET price = price + 1, small = NULL WHERE id % 50 = 0;
		UPDATE @ SET id = id + 10000 WHERE id % 97 = 0;
		DELETE FROM @ WHERE id % 61 = 0}));
target_follows('inserts, updates, key changes and deletes');

# It is large enough to be streamed before it commits.
$source->safe_psql(
	'postgres',
	'BEGIN;' . for_each_table(
		'INSERT INTO @ ' . rows_sql(2001, 2500) . q{;
		UPDATE @ SET tag = 'first' WHERE id IN (7, 2007);
		UPDATE @ SET tag = 'second' WHERE id IN (7, 2007);
		SAVEPOINT s;
		DELETE FROM @ WHERE id > 2000;
		ROLLBACK TO s;
		DELETE FROM @ WHERE id IN (8, 2008)})
	  . '; COMMIT');
target_follows('a transaction that changes its own rows');

# The apply worker finds its row before it has the write lock, and meanwhile the row is replaced.
for my $table (@tables)
{
	my ($input, $output) = ('', '');
	my $local = IPC::Run::start([ 'psql', '-XAtq', '-d', $target->connstr('postgres') ],
		'<', \$input, '>', \$output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	$input = "BEGIN; SELECT 'locked' FROM $table WHERE id = 9 FOR UPDATE;\n";
	$local->pump until $output =~ /locked/;
	$source->safe_psql('postgres', "UPDATE $table SET tag = 'remote' WHERE id = 9");
	ok( $target->poll_query_until(
			'postgres', "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'object' AND NOT granted"),
		"the apply worker waits for the write lock of $table");
	$input .= "UPDATE $table SET tag = tag WHERE id = 9; COMMIT;\n\\q\n";
	$local->finish;
	target_follows("and then updates the new row of $table");
}

# Local writers have the rows with negative ids.
$target->safe_psql('postgres', for_each_table('INSERT INTO @ (id, small) VALUES (-1, 0)'));
my $feeder = IPC::Run::start(
	[ 'psql', '-XAtq', '-d', $source_address ],
	'<',
	\join('', map { for_each_table("UPDATE @ SET price = price + 1 WHERE id = $_") . ";\n" } 1 .. 50));
$feeder->pump_nb;
$target->pgbench(
	'--no-vacuum --client=2 --transactions=25',
	0, [qr{processed: 50/50}], [qr/^$/],
	'local writers',
	{ '030_local' => for_each_table("UPDATE @ SET small = small + 1 WHERE id = -1") =~ s/;|$/;\n/gr });
$feeder->finish;
target_follows('changes arrive while local writers are at work');
is($target->safe_psql('postgres', for_each_table('SELECT small FROM @ WHERE id = -1')),
	join("\n", (50) x @tables),
	'and theirs are all there');

$source->safe_psql('postgres', for_each_table('TRUNCATE @; INSERT INTO @ ' . rows_sql(1, 3)));
target_follows('TRUNCATE');
unlike(slurp_file($target->logfile), qr/ERROR:/, 'the apply worker never had to start again');

# A published flake table can be copied and truncated, but its changes would be lost.
create_twins($source, 'published');
insert_twins($source, 'published', 1, 1000);
$source->safe_psql(
	'postgres', q{
	DELETE FROM published WHERE id > 900;
	ALTER TABLE published REPLICA IDENTITY FULL;
	CREATE PUBLICATION copy FOR TABLE published});
$target->safe_psql('postgres', "CREATE TABLE published ($columns) USING flake");
subscribe('copy');
is( $target->safe_psql('postgres', digest_sql('published')),
	$source->safe_psql('postgres', digest_sql('published_heap WHERE id <= 900')),
	'the initial copy of a flake table');

for my $write ('INSERT INTO published VALUES (0)', 'UPDATE published SET id = 0',
	'DELETE FROM published')
{
	my (undef, undef, $error) = $source->psql('postgres', $write);

	like($error, qr/a publication includes it.*flake\.allow_unpublished_writes/s, "refused: $write");
}

$source->safe_psql('postgres', 'SET flake.allow_unpublished_writes = on; DELETE FROM published');
$source->wait_for_catchup('copy');
is($target->safe_psql('postgres', 'SELECT count(*) FROM published'),
	900, 'the setting allows a write, which the subscriber misses');

$source->safe_psql('postgres', 'TRUNCATE published');
$source->wait_for_catchup('copy');
is($target->safe_psql('postgres', 'SELECT count(*) FROM published'), 0, 'TRUNCATE is published');

$target->stop;
$source->stop;
done_testing();
