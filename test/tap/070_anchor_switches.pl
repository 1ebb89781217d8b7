# Each of the three switches in each mode, while the other two are off as far as can be.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeDetached;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_service('main', "shared_preload_libraries = 'flake'");

sub record
{
	my ($id) = @_;

	return sql("SELECT coalesce(error, 'no error') FROM flake.query_history WHERE statement_id = $id");
}

# A former owner flushes its record after the next one has finished.
my %late_flush = (
	enforce => [ 'no error', 1, qr/LOG:  late flush of statement \d+ .* rejected: .* not own/ ],
	dry_run => [ 'a conflict', 1, qr/WARNING: .* does not own .*flake.anchor_guard is dry_run/s ],
	off => [ 'a conflict', 0, qr/\A(?!.*does not own)/s ]);
for my $mode (sort keys %late_flush)
{
	my ($record, $rejections, $logged) = @{ $late_flush{$mode} };

	configure(anchor_guard => $mode, anchor_transfer => 'enforce', anchor_recovery => 'off');
	sql(q{SELECT flake.debug_set_fault('draining', 'error'), flake.debug_set_fault('moved', 'stop')});
	my @before = counters();
	my $id = submit("SELECT act('late $mode', 1)");
	my $former = stopped_at('moved');
	is(finish($id), 'succeeded|2', "guard $mode: a stopped former owner holds nobody up");
	new_log();
	kill 'CONT', $former;
	await("count(*) = 0 $RUNNERS");
	is(record($id), $record, 'its late flush lands only if the guard lets it');
	is(counted(@before), "transfers 1, claims 0, rejections $rejections", 'the counters');
	my $log = new_log();
	like($log, $logged, 'the log');
	unlike($log, qr/ERROR|FATAL|exit code/, 'it ends quietly');
}

# An owner stands still for longer than the heartbeat timeout.
my %missed = (
	enforce => [ 0, 1, qr/ERROR:  this instance has missed its heartbeats/ ],
	dry_run => [ 1, 1, qr/WARNING:  this instance has missed its heartbeats/ ],
	off => [ 1, 0, qr/\A(?!.*heartbeats)/s ]);
for my $mode (sort keys %missed)
{
	my ($commits, $is_counted, $logged) = @{ $missed{$mode} };

	configure(
		anchor_guard => $mode,
		anchor_transfer => 'off',
		anchor_recovery => 'enforce',
		heartbeat_timeout => '500ms');
	sql(q{SELECT flake.debug_set_fault('finalizing', 'stop')});
	my $id = submit("SELECT act('missed $mode')");
	my $pid = stopped_at('finalizing');
	my @before = counters();
	configure(heartbeat_timeout => '1h');
	await("state = 'blocked' FROM flake.instances WHERE pid = $pid");
	kill 'CONT', $pid;
	like(finish($id), qr/^succeeded/, "guard $mode: a statement outlives missed heartbeats");
	is_deeply([ map { $_ == $pid ? 1 : 0 } effects("missed $mode") ],
		[$commits], 'its one effect is the blocked instance\'s only if the guard lets it');
	is((counters())[2] > $before[2] ? 1 : 0, $is_counted, 'the counter');
	like(new_log(), $logged, 'the log');
}

my %transfer = (enforce => [ 3, 2, 0 ], dry_run => [ 1, 2, 2 ], off => [ 1, 0, 0 ]);
for my $mode (sort keys %transfer)
{
	my ($processes, $transfers, $notes) = @{ $transfer{$mode} };

	configure(anchor_guard => 'off', anchor_transfer => $mode, anchor_recovery => 'off');
	my @before = counters();
	my $id = submit("PREPARE once AS SELECT act('moved $mode', 2); EXECUTE once");
	is(finish($id), 'succeeded|3', "transfer $mode: a statement is retried from a clean state");
	await("count(*) = 0 $RUNNERS");
	is(scalar(() = effects("moved $mode")), 1, 'and takes effect once');
	is(record($id), 'no error', 'as its record says');
	my $log = new_log();
	my %pids = map { $_ => 1 } $log =~ /moved $mode acts in PID (\d+)/g;
	is(scalar keys %pids, $processes, 'the processes');
	is(counted(@before), "transfers $transfers, claims 0, rejections 0", 'the counters');
	is(scalar(() = $log =~ /is retried by the same instance/g), $notes, 'the log');
}

# The supervisor has seen the death by the time it has run a later statement.
my %recovery = (enforce => [ 1, 1 ], dry_run => [ 1, 0 ], off => [ 0, 0 ]);
for my $mode (sort keys %recovery)
{
	my ($deaths, $is_claimed) = @{ $recovery{$mode} };

	configure(anchor_guard => 'off', anchor_transfer => 'off', anchor_recovery => $mode);
	my ($id, $pid) = submit_held("lost $mode");
	my @before = counters();
	sql("SELECT pg_terminate_backend($pid, 180000)");
	open_gate();
	finish(submit('SELECT 1'));
	finish($id) if $is_claimed;
	is( sql("SELECT state FROM flake.anchors WHERE statement_id = $id"),
		$is_claimed ? '' : 'orphaned',
		"recovery $mode: the anchor of a terminated worker");
	is(sql('SELECT stuck_recoveries FROM flake.anchor_stats'), 1 - $is_claimed, 'the signal');
	is(sql("SELECT count(*) FROM flake.instances WHERE state = 'dead' AND pid = $pid"),
		$deaths, 'the death record');
	is(counted(@before), "transfers $is_claimed, claims $deaths, rejections 0", 'the counters');
	my $log = new_log();
	is(scalar(() = $log =~ /\(PID $pid\) died holding the anchor of statement $id/g),
		$deaths, 'the log');
	is($log =~ /flake.anchor_recovery is dry_run/ ? 1 : 0, $deaths - $is_claimed, 'and its hint');

	configure(anchor_recovery => 'enforce');
	is(finish($id), 'succeeded|2', 'under enforce it is retried');
	is(scalar(() = effects("lost $mode")), 1, 'and takes effect once');
}

no_anchor_is_left();
$node->stop;
done_testing();
