# Inserts delete dead index entries. That cancels the standby's queries that need them, and no others.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node(
	'primary',
	allows_streaming => 1,
	conf => "flake.retention = 0\nmax_standby_streaming_delay = 0\nwal_receiver_status_interval = 1\n"
	  . "enable_seqscan = off\nenable_bitmapscan = off");

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

sub replicate
{
	$primary->safe_psql('postgres', $_) for @_, 'CREATE TABLE flush (); DROP TABLE flush';
	$primary->wait_for_catchup($standby);
	return;
}

sub begin_reader
{
	my $reader = $standby->background_psql('postgres');

	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	return $reader;
}

# The index has one leaf, which the refill overflows unless the marked entries go.
my $create = q{
	DROP TABLE IF EXISTS t;
	CREATE TABLE t (id int PRIMARY KEY) USING flake;
	INSERT INTO t SELECT generate_series(1, 300)};
my $delete = 'DELETE FROM t WHERE id > 100';
my $count = 'SELECT count(*) FROM t WHERE id > 0';
my $refill = 'INSERT INTO t SELECT generate_series(301, 500)';

sub entries_were_deleted
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($primary->safe_psql('postgres', q{SELECT pg_relation_size('t_pkey')}),
		2 * $PAGE, 'the leaf did not split');
}

replicate($create);
my $reader = begin_reader();
replicate($delete, $count, $refill);
entries_were_deleted();
like(
	slurp_file($standby->logfile),
	qr/row versions that must be removed/,
	'a query from before the deletion is cancelled');
$reader->{run}->kill_kill;

# After a compaction that the query does not see, the rows' deleter is no longer known.
$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
replicate($create, $delete, $count);
$standby->reload;
$reader = begin_reader();
$primary->poll_query_until('postgres', 'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication')
  or die 'no feedback';
replicate('VACUUM (INDEX_CLEANUP false, TRUNCATE false) t', $refill);
entries_were_deleted();
is($reader->query_safe($count), 100, 'a query from after the deletion goes on');
$reader->quit;

$standby->stop;
$primary->stop;
done_testing();
