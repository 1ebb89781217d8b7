# What workers write in a parallel load: who keeps its pages, and what a crash or a standby has.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $ROWS = 6000;

my $node = start_node(
	'primary',
	allows_streaming => 1,
	conf => q{
	flake.skew_handling = force
	flake.partition_rows = 500
	shared_preload_libraries = flake
	max_parallel_workers_per_gather = 2
	parallel_leader_participation = off
	max_prepared_transactions = 1});
use_node($node);
my $csv = $node->basedir . '/rows.csv';
my %loads = (
	COPY => "COPY TWIN FROM '$csv' (FORMAT csv)",
	INSERT => 'INSERT INTO TWIN TABLE source');

# Only parallel loads give partitions such ids.
sub loaded_in_parallel
{
	my ($table) = @_;

	return sql(
		qq{SELECT bool_or(partition >= 2::numeric ^ 40) FROM flake.partitions
		   WHERE relation = '$table'::regclass}) eq 't';
}

sub is_sound
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($table, $name) = @_;

	same_as_heap($node, $table, $name);
	is(sql("SELECT count(*) FROM flake.check_table('$table')"), 0, "$name: no damage");
	return;
}

sql('CREATE TABLE source USING flake AS ' . rows_sql(1, $ROWS));
sql("COPY source TO '$csv' (FORMAT csv)");
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;

for my $kind (sort keys %loads)
{
	my $table = 'by_' . lc $kind;
	my $load = twins_sql($table, $loads{$kind});
	my $elsewhere = "\\! psql -Xq '" . $node->connstr('postgres') =~ s/'//gr . "'";

	create_twins($node, $table);

	# The workers have ended. If VACUUM freed their pages, the second load would overwrite them.
	sql("BEGIN; $load\n$elsewhere -c 'VACUUM $table' -c \"" . $load =~ tr/\n/ /r . "\"\nCOMMIT");
	ok(loaded_in_parallel($table), "$kind loads in parallel");
	is(sql("SELECT count(*) FROM $table"), 2 * $ROWS, "$kind: two loads overlap");
	is_sound($table, "$kind: VACUUM leaves the pages of a running load");

	sql("BEGIN; $load SAVEPOINT undone; $load ROLLBACK TO undone; PREPARE TRANSACTION 'load'");
	sql("VACUUM (TRUNCATE false) $table");
	my $size = sql("SELECT pg_relation_size('$table')");
	sql("BEGIN; $load COMMIT; COMMIT PREPARED 'load'");
	cmp_ok(sql("SELECT pg_relation_size('$table')"),
		'<', 1.1 * $size, "$kind: the pages of a load that was rolled back are used again");
	is(sql("SELECT count(*) FROM $table"), 4 * $ROWS, "$kind: a prepared load commits");
	is_sound($table, "$kind: VACUUM leaves the pages of a prepared load");
}

# A duplicate is found when all pages are written.
create_twins($node, 'keyed');
sql('ALTER TABLE keyed ADD PRIMARY KEY (id)');
insert_twins($node, 'keyed', $ROWS, $ROWS);
my (undef, undef, $error) = $node->psql('postgres', $loads{COPY} =~ s/TWIN/keyed/r);
like($error, qr/duplicate key.*line $ROWS\b/s, 'a load fails at its last row');
is_sound('keyed', 'and leaves nothing');
cmp_ok(sql("SELECT pg_relation_size('keyed')"), '>', 10 * $PAGE, 'but its pages');
sql('VACUUM keyed');
is( sql(qq{SELECT pg_relation_size('keyed') / $PAGE - coalesce(sum(pages), 0)
			   FROM flake.partitions WHERE relation = 'keyed'::regclass}),
	1,
	'which VACUUM gives back');

$node->wait_for_catchup($standby);
same_as_heap($standby, $_, "a standby has $_") for qw(by_copy by_insert);
$standby->stop;

# A crash, after some loads have committed and while one runs.
create_twins($node, 'unlogged', 'UNLOGGED');
sql(twins_sql('unlogged', $loads{INSERT}));
is_sound('unlogged', 'an unlogged table');
my ($loader) = begin_copy($node, 'keyed');
$node->stop('immediate');
$loader->finish;
$node->append_conf('postgresql.conf', "wal_level = minimal\nmax_wal_senders = 0");
$node->start;
is_sound($_, "$_ after a crash") for qw(by_copy by_insert keyed unlogged);

# Workers log nothing for a file that their leader's transaction has made. Its commit syncs it.
my $before = sql('SELECT pg_current_wal_insert_lsn()');
sql( qq{
	SET wal_skip_threshold = 0;
	BEGIN;
	CREATE TABLE made USING flake AS TABLE source;
	TRUNCATE by_copy;
	COPY by_copy FROM '$csv' (FORMAT csv, FREEZE);
	COMMIT});
cmp_ok(
	sql("SELECT pg_current_wal_insert_lsn() - '$before'"),
	'<', sql("SELECT pg_relation_size('made') + pg_relation_size('by_copy')"),
	'wal_level = minimal logs no pages');
$node->stop('immediate');
$node->start;
for my $table (qw(made by_copy))
{
	ok(loaded_in_parallel($table), "$table is loaded in parallel");
	is(sql(digest_sql($table)), sql(digest_sql('source')), 'and survives a crash');
}

$node->stop;
done_testing();
