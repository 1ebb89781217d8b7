# A crash keeps what was committed or prepared, and nothing else.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Buffers are large enough for dirty pages to exist only there and in WAL when the server dies.
my $node = start_node(
	'crash',
	conf => q{
	shared_buffers = 64MB
	max_prepared_transactions = 2
	restart_after_crash = on});

sub crash
{
	$node->stop('immediate');
	$node->start;
	return;
}

sub kill_during_copy
{
	my ($table) = @_;
	my ($psql, $pid) = begin_copy($node, $table);
	my $log_size = -s $node->logfile;

	kill 'KILL', $pid;
	$node->wait_for_log(qr/ready to accept connections/, $log_size);
	$psql->finish;
	return;
}

for my $level ('replica', 'minimal')
{
	my $table = "load_$level";

	$node->append_conf('postgresql.conf', "wal_level = $level");
	$node->restart;
	create_twins($node, $table);
	insert_twins($node, $table, 1, 30000);
	kill_during_copy($table);
	same_as_heap($node, $table, "$level: a killed COPY leaves only what was committed before");

	insert_twins($node, $table, 30001, 40000);
	$node->safe_psql('postgres', 'CHECKPOINT');
	insert_twins($node, $table, 40001, 40001);
	crash();
	same_as_heap($node, $table, "$level: commits around a checkpoint survive");
	is($node->safe_psql('postgres', "SELECT count(DISTINCT ctid) FROM $table"),
		40001, "$level: no row number is used twice");

	# These change no page of the table but the first.
	$node->safe_psql(
		'postgres',
		twins_sql(
			$table, q{
			UPDATE TWIN SET price = -price WHERE id IN (1, 40001);
			DELETE FROM TWIN WHERE id % 3 = 0;
			BEGIN; DELETE FROM TWIN; ROLLBACK}));
	crash();
	insert_twins($node, $table, 40002, 40002);
	same_as_heap($node, $table, "$level: so do inline rows and deletions");
}

# With minimal WAL, a file made in the transaction is synced at commit if large, and else logged.
my %rows = (synced => 150000, logged => 100, inline => 5);
for my $table (sort keys %rows)
{
	my $rows = rows_sql(1, $rows{$table});

	$node->safe_psql(
		'postgres', qq{
		CREATE TABLE ${table}_heap AS $rows;
		BEGIN;
		CREATE TABLE $table USING flake AS SELECT * FROM ${table}_heap LIMIT 10;
		SELECT count(*) FROM $table;
		TRUNCATE $table;
		INSERT INTO $table TABLE ${table}_heap;
		COMMIT});
}
crash();
same_as_heap($node, $_, "a new table whose rows are $_ at commit survives") for sort keys %rows;

create_twins($node, 'volatile', 'UNLOGGED');
insert_twins($node, 'volatile', 1, 5000);
insert_twins($node, 'volatile', 5001, 5001);
$node->restart;
same_as_heap($node, 'volatile', 'an unlogged table survives a clean restart');
crash();
is($node->safe_psql('postgres', 'SELECT count(*) FROM volatile'),
	0, 'a crash empties an unlogged table, of its inline rows too');
insert_twins($node, 'volatile', 7001, 9000);
same_as_heap($node, 'volatile', 'it can be filled again');

create_twins($node, 'prepared');
for my $name ('kept', 'dropped')
{
	my $rows = $name eq 'kept' ? rows_sql(1, 5000) : rows_sql(5001, 9000);

	$node->safe_psql(
		'postgres', qq{
		BEGIN;
		INSERT INTO prepared $rows;
		INSERT INTO prepared_heap $rows;
		PREPARE TRANSACTION '$name'});
	$name eq 'kept' ? $node->restart : crash();
}
insert_twins($node, 'prepared', 9001, 9100);
is($node->safe_psql('postgres', 'SELECT count(*) FROM prepared'),
	100, 'prepared rows stay hidden over a restart and a crash');
$node->safe_psql('postgres', "COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'dropped'");
same_as_heap($node, 'prepared', 'prepared transactions commit and roll back afterwards');

# What a crash leaves if the file was extended and no WAL for those pages reached the disk.
create_twins($node, 'zeroed');
my $file = table_file($node, 'zeroed');
$node->stop;
truncate $file, 5 * $PAGE or die "$file: $!";
$node->start;
same_as_heap($node, 'zeroed', 'a file of zeroed pages is an empty table');
insert_twins($node, 'zeroed', 1, 5000);
crash();
same_as_heap($node, 'zeroed', 'and takes rows');

$node->stop;
done_testing();
