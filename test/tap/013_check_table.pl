# flake.check_table() lists damage, and compaction makes none of it worse.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => "flake.retention = 0\nflake.partition_rows = 3000");
use_node($node);

sub problems { return sql("SELECT * FROM flake.check_table('t') ORDER BY 1"); }

# Runs code while the server is down, so that no buffer hides what it does to a file.
sub offline
{
	$node->stop;
	$_[0]->();
	$node->start;
	return;
}

sub flip_byte
{
	my ($path, $offset) = @_;

	return write_bytes($path, $offset, ~read_bytes($path, $offset, 1));
}

# The problems while the catalog, which SQL cannot change as it is, has been tampered with.
sub problems_after
{
	my ($catalog, $change) = @_;

	return sql(
		qq{
		BEGIN;
		UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = 'flake.$catalog'::regclass;
		UPDATE flake.$catalog SET $change;
		SELECT * FROM flake.check_table('t') ORDER BY 1;
		ROLLBACK});
}

# PostgreSQL's own checksums would be the first to notice some of this.
offline(sub { run_log([ 'pg_checksums', '--disable', '--no-sync', '-D', $node->data_dir ]) });

create_twins($node, 't');
sql('CREATE INDEX by_id ON t (id)');
insert_twins($node, 't', 1, 9000);
sql('CHECKPOINT');
my $file = table_file($node, 't');
my $index_file = table_file($node, 'by_id');
my $old_index = read_bytes($index_file, 0, -s $index_file);
insert_twins($node, 't', 9001, 9002);
is(problems(), '', 'an intact table has no problem');

like(
	problems_after('partition_catalog', 'first_page = first_page - 1 WHERE partition_id = 3000'),
	qr/^3000\|its page \d+ has another use too$/m,
	'partitions that share a page');
like(
	problems_after('partition_catalog', 'first_row = 2990 WHERE partition_id = 3000'),
	qr/^3000\|its row numbers overlap those of partition 0$/m,
	'partitions that share row numbers');
like(problems_after('partition_catalog', 'header = set_byte(header, 20, ~get_byte(header, 20))'),
	qr/^\|partition 0 of table "t" is corrupted/, 'a damaged header in the catalog');
like(problems_after('commit_catalog', 'changes = set_byte(changes, 30, ~get_byte(changes, 30))'),
	qr/^\|.*corrupted/, 'damaged inline rows');

# The first byte of one partition and the last of another, which is in a column that was dropped.
my @offsets = split /\n/, sql(
	qq{
	SELECT (first_page + byte / ($PAGE - $PAGE_HEADER)) * $PAGE + $PAGE_HEADER + byte % ($PAGE - $PAGE_HEADER)
	FROM flake.partitions, LATERAL (SELECT CASE partition WHEN 0 THEN 0 ELSE bytes - 1 END) b (byte)
	WHERE relation = 't'::regclass AND partition IN (0, 6000)});
offline(sub { flip_byte($file, $_) for @offsets });
like(
	sql("BEGIN; ALTER TABLE t DROP tag; SELECT * FROM flake.check_table('t') ORDER BY 1; ROLLBACK"),
	qr/\A0\|partition 0 .* corrupted.*\n6000\|partition 6000 .* corrupted.*\z/,
	'each damaged partition');

my $warning;
sql('DELETE FROM t WHERE id BETWEEN 3001 AND 6000; DELETE FROM t_heap WHERE id BETWEEN 3001 AND 6000');
sql("DELETE FROM t WHERE ctid BETWEEN '(24,1)' AND '(25,256)'");
sql('DELETE FROM t_heap WHERE id BETWEEN 6145 AND 6656');
$node->psql('postgres', 'VACUUM (INDEX_CLEANUP false) t', stderr => \$warning);
like($warning, qr/could not compact table "t": partition 6000/, 'VACUUM warns of damage');
offline(sub { flip_byte($file, $_) for @offsets });
same_as_heap($node, 't', 'and leaves the rows where they are');

sql('VACUUM (TRUNCATE false) t');
my $free_list = $PAGE_HEADER + 48;
offline(sub { flip_byte($file, $free_list + 8) });
like(problems(), qr/^\|the list of free pages is corrupted/, 'a damaged list of free pages');
sql('VACUUM (TRUNCATE false) t');
is(problems(), '', 'which VACUUM repairs');

$node->stop;
my $listing_page = read_bytes($file, 0, $PAGE);
$node->start;
insert_twins($node, 't', 10001, 12000);
offline(sub { write_bytes($file, 0, $listing_page) });
my $problems = problems();
like($problems, qr/some of its pages are listed as free/, 'a stale first page lists pages in use');
like($problems, qr/row numbers that the first page would hand out again/, 'and row numbers');
like($problems, qr/index "by_id" has entries for rows that never existed/, 'as an index shows');

offline(sub { truncate $index_file, 0; write_bytes($index_file, 0, $old_index) });
like(problems(), qr/index "by_id" lacks 2002 of 7490 rows/, 'a stale index');

offline(sub { flip_byte($file, $PAGE_HEADER + 8) });
like(problems(), qr/^\|first page of table "t" is corrupted/, 'a damaged first page');

$node->stop;
done_testing();
