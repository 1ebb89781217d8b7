# A full disk aborts the statement and loses nothing that was committed.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('full_disk', conf => 'allow_in_place_tablespaces = on');
my $quota = $node->basedir . '/quota';

sub set_quota
{
	unlink $quota;
	append_to_file($quota, shift);
	return;
}

sub is_refused
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($sql, $name) = @_;
	my (undef, undef, $error) = $node->psql('postgres', "\\set VERBOSITY verbose\n$sql");

	return like($error, qr/ERROR:  53100: could not extend file .*Check free disk space/s, $name);
}

restart_with_fault($node, FAULT_QUOTA => $quota);
create_twins($node, 't');
$node->safe_psql('postgres',
	"CREATE TABLESPACE small LOCATION ''; ALTER TABLE t SET TABLESPACE small");

set_quota(0);
is_refused('INSERT INTO t ' . rows_sql(1, 10), 'no room for the first page');
same_as_heap($node, 't', 'the table is still empty');

set_quota(1024 * 1024);
insert_twins($node, 't', 1, 10000);
is_refused('SET flake.partition_rows = 10000; INSERT INTO t ' . rows_sql(1, 200000),
	'no room in the middle of a load');
is_refused('BEGIN; INSERT INTO t ' . rows_sql(1, 20000) . '; COMMIT', 'no room at commit');
is_refused('SET flake.partition_rows = 10000; UPDATE t SET hash = repeat(hash, 3) || random()',
	'no room for new versions');
same_as_heap($node, 't', 'committed rows are all there is');

# These take room only in the catalog, which is on another disk.
insert_twins($node, 't', 20001, 20001);
$node->safe_psql('postgres', twins_sql('t', 'DELETE FROM TWIN WHERE id % 2 = 0'));
same_as_heap($node, 't', 'a small insert and a DELETE succeed');

$node->safe_psql('postgres', 'CHECKPOINT');
$node->stop('immediate');
$node->start;
same_as_heap($node, 't', 'also after a checkpoint on the full disk and a crash');

# The rows from before the savepoint are in memory, or in the partition that cannot be written.
restart_with_fault($node, FAULT_QUOTA => $quota);
my $session = $node->background_psql('postgres');
my $kept = rows_sql(10001, 10500);
my $lost = rows_sql(1, 200000);
$session->query_safe("BEGIN; INSERT INTO t $kept; INSERT INTO t_heap $kept");
like($session->query_safe("SELECT outcome(\$\$INSERT INTO t $lost RETURNING 1\$\$)"),
	qr/^53100 /, 'no room under a savepoint');
unlink $quota;
$session->query_safe('COMMIT');
$session->quit;
same_as_heap($node, 't', 'the transaction commits its earlier rows once there is room');

$node->stop;
done_testing();
