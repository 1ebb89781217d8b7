# Queries on the server that was named last.
package FlakeSql;

use strict;
use warnings;

use Exporter 'import';
use Test::More;

our @EXPORT = qw(use_node sql await eventually);

our $DATABASE = 'postgres';

my $node;

sub use_node
{
	($node) = @_;
	return $node;
}

sub sql { return $node->safe_psql($DATABASE, @_); }

# A condition is a query without its SELECT.
sub await
{
	my ($condition) = @_;

	$node->poll_query_until($DATABASE, "SELECT $condition") or die "never true: $condition";
	return;
}

sub eventually
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($condition, $name) = @_;

	return ok($node->poll_query_until($DATABASE, "SELECT $condition"), $name);
}

1;
