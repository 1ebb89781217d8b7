# What the TAP scripts of tasks share.
package FlakeTasks;

use strict;
use warnings;

use Exporter 'import';
use Test::More;

our @EXPORT = qw(await eventually set_clock $PRELOAD $LOG_TABLE $NO_SUPERVISOR $NO_RUN);

our $PRELOAD = "shared_preload_libraries = 'flake'\n";
our $LOG_TABLE = 'CREATE TABLE log (what text) USING flake; GRANT ALL ON log TO PUBLIC';

our $NO_SUPERVISOR =
  q{count(*) = 0 FROM pg_stat_activity WHERE backend_type IN ('flake supervisor', 'flake statement')};
our $NO_RUN = 'NOT EXISTS (TABLE flake.task_run_catalog) AND NOT EXISTS (TABLE flake.anchors)';

# A condition is a query without its SELECT.
sub await
{
	my ($node, $condition, $database) = @_;

	$node->poll_query_until($database // 'postgres', "SELECT $condition")
	  or die "never true: $condition";
	return;
}

sub eventually
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($node, $condition, $name, $database) = @_;

	return ok($node->poll_query_until($database // 'postgres', "SELECT $condition"), $name);
}

sub set_clock
{
	my ($node, $time) = @_;

	$node->safe_psql('postgres', "SELECT flake.debug_set_clock('$time')");
	return;
}

1;
