# Damage on disk is an error that names the table, never a crash or a wrong row.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('corruption', conf => 'flake.inline_rows = 0');

# Two partitions, of which the first has more than one block.
create_twins($node, 't');
insert_twins($node, 't', 1, 2100);
my $second_page = $node->safe_psql('postgres', "SELECT pg_relation_size('t') / $PAGE");
insert_twins($node, 't', 2101, 2120);
my $file = table_file($node, 't');
my $expected = $node->safe_psql('postgres', digest_sql('t_heap'));

# A partition's id is the number of its first row.
my ($block, $line) = $node->safe_psql('postgres', 'SELECT ctid FROM t WHERE id = 2101') =~ /\d+/g;
my $second_id = $block * 256 + $line - 1;

# Reads do not load partitions into buffers, so from here on each query sees the file as it is.
$node->restart;
my $session = $node->background_psql('postgres');
my $read = 'SELECT outcome($$' . digest_sql('t') . '$$)';
my $intact = read_bytes($file, 0, -s $file);

# The file offsets of the partition bytes in some pages.
sub payload_offsets
{
	return map {
		my $start = $_ * $PAGE;
		my $lower = unpack 'v', substr($intact, $start + 12, 2);
		$start + $PAGE_HEADER .. $start + $lower - 1
	} @_;
}

sub outcome_with
{
	my ($offset, $bytes) = @_;

	write_bytes($file, $offset, $bytes);
	my $outcome = $session->query_safe($read);
	write_bytes($file, $offset, substr($intact, $offset, length $bytes));
	return $outcome;
}

sub corrupt
{
	my ($id) = @_;
	return qr/^XX001 partition $id of table "t" is corrupted/;
}

my @first = payload_offsets(1 .. $second_page - 1);
my @second = payload_offsets($second_page .. length($intact) / $PAGE - 1);
srand 1;
for my $engine ('off', 'force')
{
	$session->query_safe("SET flake.engine = $engine");
	is($session->query_safe($read), $expected, "$engine: the intact table is read");
	for my $case ([ 0, \@first ], [ $second_id, \@second ])
	{
		my ($id, $offsets) = @$case;
		my @unnoticed = grep {
			outcome_with($_, substr($intact, $_, 1) ^ chr(1 << int rand 8)) !~ corrupt($id)
		} @$offsets[ 0 .. 15, -8 .. -1, map { rand @$offsets } 1 .. 150 ];

		is("@unnoticed", '', "$engine: each flipped bit in partition $id is reported");
	}
	like(outcome_with(2 * $PAGE, "\0" x $PAGE), corrupt(0), "$engine: so is a zeroed page");
	like(outcome_with($PAGE, substr($intact, $second_page * $PAGE, $PAGE)),
		corrupt(0), "$engine: and a page of another partition");

	# The last cut damages both partitions, and reading ahead may reach the second one first.
	for my $cut (
		[ $second_page * $PAGE, $second_id ],
		[ $second[-1], $second_id ],
		[ 2 * $PAGE, "(0|$second_id)" ])
	{
		my ($size, $id) = @$cut;

		truncate $file, $size or die "$file: $!";
		like($session->query_safe($read), corrupt($id), "$engine: and a file cut at $size");
		write_bytes($file, 0, $intact);
	}
	is($session->query_safe($read), $expected, "$engine: the repaired table is read");
}

sub crc32c
{
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', shift)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	}
	return $crc ^ 0xFFFFFFFF;
}

# A header as a later release might write it. Its checksum starts from the two ids.
my $header_at = $PAGE + $PAGE_HEADER;
my $header = substr($intact, $header_at, unpack('V', substr($intact, $header_at + 8, 4)));
my $seed = substr($intact, $PAGE_HEADER + 8, 8) . pack('Q<Q<', 0, 0);
substr($header, 12, 2) = pack 'v', 99;
substr($header, 4, 4) = pack 'V', crc32c($seed . substr($header, 8));
like(
	outcome_with($header_at, $header),
	qr/^0A000 partition 0 of table "t" has unsupported format version 99/,
	'an unknown format version is refused by name');

# Numbers must never be followed as pointers, whatever the catalog says.
my $retype = q{UPDATE pg_attribute
	SET atttypid = 'text'::regtype, attlen = -1, attbyval = false, attcollation = 100
	WHERE attrelid = 't'::regclass AND attname = 'small'};
for my $engine ('off', 'force')
{
	like($session->query_safe("SET flake.engine = $engine; BEGIN; $retype; $read; ROLLBACK"),
		corrupt(0), "$engine: values that do not fit their column's type are reported");
}
$session->quit;

# The first page is read through buffers, so it is changed while the server is down.
sub outcome_with_first_page
{
	my ($page) = @_;

	$node->stop;
	write_bytes($file, 0, $page);
	$node->start;
	return $node->safe_psql('postgres', $read);
}

# Page checksums, which are on by default from PostgreSQL 18, would report the damage first.
$node->stop;
run_log([ 'pg_checksums', '--disable', '--no-sync', '-D', $node->data_dir ]);
$node->start;

my $page = substr($intact, 0, $PAGE);
substr($page, $PAGE_HEADER + 4, 4) = pack 'V', 99;
like(
	outcome_with_first_page($page),
	qr/^XX001 first page of table "t" is corrupted/,
	'a changed first page is reported');

substr($page, $PAGE_HEADER + 44, 4) = pack 'V', crc32c(substr($page, $PAGE_HEADER, 44));
like(
	outcome_with_first_page($page),
	qr/^0A000 table "t" has unsupported storage version 99/,
	'an unknown storage version is refused by name');

like(
	outcome_with_first_page("\0" x $PAGE),
	qr/^XX001 first page of table "t" is corrupted/,
	'a wiped first page does not pass for an empty table');

$node->safe_psql('postgres', 'TRUNCATE t, t_heap');
insert_twins($node, 't', 1, 100);
same_as_heap($node, 't', 'a damaged table can be truncated and used again');

# An inline row is in the catalog's file.
$node->safe_psql('postgres', "SET flake.inline_rows = 1; INSERT INTO t (hash) VALUES ('needle')");
my $catalog = table_file($node, 'flake.commit_catalog');
$node->stop;
my $needle_at = index read_bytes($catalog, 0, -s $catalog), 'needle';
die 'the row is not in the catalog' if $needle_at < 0;
write_bytes($catalog, $needle_at, 'noodle');
$node->start;
like(
	$node->safe_psql('postgres', $read),
	qr/^XX001 changes of transaction \d+ to table "t" are corrupted/,
	'a changed inline row is reported');

$node->safe_psql('postgres', 'TRUNCATE t, t_heap');
same_as_heap($node, 't', 'and goes with TRUNCATE');

$node->stop;
done_testing();
