# What the TAP scripts on detached statements share. All act on the server that was named last.
package FlakeDetached;

use strict;
use warnings;

use Exporter 'import';
use FlakeSql qw(sql await eventually);
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(start_service use_node prepare_database sql await eventually configure submit
  submit_held open_gate finish effects stopped_at counters counted new_log no_anchor_is_left
  $RUNNERS $SUPERVISORS);

our $RUNNERS = "FROM pg_stat_activity WHERE backend_type = 'flake statement'";
our $SUPERVISORS = "FROM pg_stat_activity WHERE backend_type = 'flake supervisor'";

my $node;
my $log_position;

sub use_node
{
	$node = FlakeSql::use_node(@_);
	$log_position = -s $node->logfile;
	return $node;
}

# act() leaves a row, waits while the gate is closed, and fails in its first attempts if asked to.
sub prepare_database
{
	sql(q{
		SET client_min_messages = warning;
		CREATE EXTENSION IF NOT EXISTS flake;
		CREATE TABLE effects (tag text, pid int) USING flake;
		CREATE TABLE closed_gate ();
		CREATE FUNCTION act(tag text, conflicts int = 0) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO effects VALUES (tag, pg_backend_pid());
			RAISE LOG '% acts in PID %', tag, pg_backend_pid();
			WHILE EXISTS (SELECT FROM closed_gate) LOOP
				PERFORM pg_sleep(0.01);
			END LOOP;
			IF conflicts >= (SELECT attempt FROM flake.statements
				WHERE pid = pg_backend_pid() AND state = 'running') THEN
				RAISE 'a conflict' USING ERRCODE = 'serialization_failure';
			END IF;
		END $$});
	return;
}

sub start_service
{
	my ($name, $conf, %options) = @_;

	use_node(start_node($name, conf => "flake.heartbeat_timeout = 1h\n$conf", %options));
	prepare_database();
	return $node;
}

# Sets flake.NAME for the whole server. Each value is spelled as SHOW does.
sub configure
{
	my (%settings) = @_;

	$node->append_conf('postgresql.conf', "flake.$_ = '$settings{$_}'") for keys %settings;
	$node->reload;
	await(join ' AND ', map { "current_setting('flake.$_', true) = '$settings{$_}'" } keys %settings);
	return;
}

sub submit
{
	my ($command, $before) = @_;

	return sql(($before // '') . "; SELECT flake.submit(\$command\$$command\$command\$)");
}

# Closes the gate. Returns the statement's id and its process, once that waits there.
sub submit_held
{
	my ($tag) = @_;
	my $id = submit("SELECT act('$tag')", 'INSERT INTO closed_gate DEFAULT VALUES');
	my $own = "FROM flake.statements WHERE statement_id = $id";

	await("wait_event = 'PgSleep' $RUNNERS AND pid = (SELECT pid $own)");
	return ($id, sql("SELECT pid $own"));
}

sub open_gate { return sql('DELETE FROM closed_gate'); }

# Waits for a statement's end and the release of its anchor, and returns its state and attempt.
sub finish
{
	my ($id) = @_;

	sql("SELECT flake.wait($id, '$PostgreSQL::Test::Utils::timeout_default s')");
	await("NOT EXISTS (SELECT FROM flake.anchors WHERE statement_id = $id)");
	return sql("SELECT state, attempt FROM flake.statements WHERE statement_id = $id");
}

# The processes whose rows with that tag have been committed.
sub effects
{
	my ($tag) = @_;

	return split /\n/, sql("SELECT pid FROM effects WHERE tag = '$tag'");
}

# Returns the process that the fault "stop" has hit since the last call of new_log().
sub stopped_at
{
	my ($step) = @_;
	my $fired = qr/flake fault "stop" at step "$step" in PID (\d+)/;

	$node->wait_for_log($fired, $log_position);
	my ($pid) = slurp_file($node->logfile, $log_position) =~ $fired;
	usleep(10_000) until slurp_file("/proc/$pid/stat") =~ /\) T /;
	return $pid;
}

sub counters
{
	return split /\|/, sql('SELECT transfers, claims, guard_rejections FROM flake.anchor_stats');
}

# How far those have moved.
sub counted
{
	my (@before) = @_;
	my @now = counters();

	return sprintf 'transfers %d, claims %d, rejections %d', map { $now[$_] - $before[$_] } 0 .. 2;
}

# What has been logged since the last call.
sub new_log
{
	my $text = slurp_file($node->logfile, $log_position);

	$log_position += length $text;
	return $text;
}

sub no_anchor_is_left
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return eventually('count(*) = 0 FROM flake.anchors', 'no anchor is left');
}

1;
