# A query on a standby is cancelled before what it needs is reused, or holds the reuse back.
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
	conf => "flake.retention = 0\nmax_standby_streaming_delay = 0\nwal_receiver_status_interval = 1");

create_twins($primary, 't');
$primary->safe_psql('postgres', 'CREATE INDEX ON t (id)');
insert_twins($primary, 't', 1, 20000);
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

sub replicate
{
	$primary->safe_psql('postgres', @_);
	$primary->safe_psql('postgres', 'CREATE TABLE flush (); DROP TABLE flush');
	$primary->wait_for_catchup($standby);
	return;
}

sub deletion { return join ';', map { "DELETE FROM $_ WHERE $_[0]" } 't', 't_heap'; }

# It has a snapshot, and no lock that truncation could conflict with.
sub begin_reader
{
	my $reader = $standby->background_psql('postgres');

	$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	return $reader;
}

sub is_cancelled_by
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($sql, $name) = @_;
	my $log_start = -s $standby->logfile;
	my $reader = begin_reader();

	replicate($sql);
	like(slurp_file($standby->logfile, $log_start), qr/row versions that must be removed/, $name);
	return $reader->{run}->kill_kill;
}

is_cancelled_by(deletion('id % 2 = 0') . '; VACUUM (INDEX_CLEANUP false, TRUNCATE false) t',
	'freeing pages cancels an older query');
is_cancelled_by(deletion('id % 3 = 0') . "; BEGIN; SELECT flake.compact('t'); ROLLBACK",
	'so does removing index entries');
insert_twins($primary, 't', 20001, 30000);
replicate('VACUUM t');
same_as_heap($standby, 't', 'a later query reads the reused pages');

$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
$standby->reload;
my $reader = begin_reader();
my $expected = $primary->safe_psql('postgres', digest_sql('t_heap'));
$primary->poll_query_until('postgres', 'SELECT backend_xmin IS NOT NULL FROM pg_stat_replication')
  or die 'no feedback';
replicate(deletion('id > 100') . '; VACUUM t');
insert_twins($primary, 't', 30001, 40000);
replicate('VACUUM (TRUNCATE false) t');
is($reader->query_safe(digest_sql('t')), $expected, 'with feedback an older query keeps its rows');
$reader->quit;

is($standby->safe_psql('postgres', "SELECT * FROM flake.check_table('t')"),
	'', 'a standby can check a table');
like($standby->safe_psql('postgres', q{SELECT outcome($$SELECT flake.compact('t')$$)}),
	qr/^25006 .* during recovery/, 'but not compact it');

$standby->promote;
$primary->stop;
$standby->safe_psql('postgres', 'VACUUM t');
insert_twins($standby, 't', 40001, 50000);
same_as_heap($standby, 't', 'once promoted, it reuses the pages itself');
is($standby->safe_psql('postgres', "SELECT * FROM flake.check_table('t')"), '', 'soundly');

$standby->stop;
done_testing();
