# Graphviz draws the trace of 32 processes, and a table's name stays text in both formats.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'Graphviz is not installed' unless grep { -x "$_/dot" } split /:/, $ENV{PATH};

my $node = start_node(
	'skew_drawing',
	conf => q{
	max_worker_processes = 40
	max_parallel_workers = 31
	max_parallel_workers_per_gather = 31
	parallel_setup_cost = 0
	flake.engine = require
	flake.skew_handling = force});
my $leader = 99;
my $name = q{a"]; b -> c \N <i>&lt;{|}\\};
my $table = '"' . ($name =~ s/"/""/gr) . '"';

my ($timeline, $drawing) = split /\n--\n/, $node->safe_psql(
	'postgres', qq{
	CREATE TABLE $table USING flake AS SELECT generate_series(1, 200) AS id;
	ALTER TABLE $table SET (parallel_workers = 31);
	CREATE FUNCTION work(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
	AS 'BEGIN RETURN id; END';
	SELECT sum(work(id)) FROM $table \\gset
	SELECT flake.skew_trace() || E'\\n--\\n' || flake.skew_trace(format => 'dot')});

my @tracks = map { $_->{args}{name} }
  grep { $_->{name} eq 'thread_name' } @{ decode_json($timeline)->{traceEvents} };
is_deeply([ grep { !/:/ } @tracks ], [ 'leader', map { "worker $_" } 0 .. 30 ], 'a track each');
is(scalar(grep { /^[^:]+: \Q$name\E to / } @tracks), 32, 'and one for the edge, with its name');

my ($layout, $complaints);
ok(IPC::Run::run([ 'dot', '-Tjson' ], \$drawing, \$layout, \$complaints), 'Graphviz reads it');
is($complaints, '', 'without a warning');

my $graph = decode_json($layout);
my ($title, @states) = map { drawn_text($_) } @{ $graph->{objects} };
like($title, qr/^\Q$name\E to /, 'the name is drawn as it is');
is_deeply([ sort @states ], [qw(INITIAL LOAD_BALANCING)], 'the drawing has each state once');
is_deeply(
	[ sort { $a <=> $b } map { processes_in(drawn_text($_)) } @{ $graph->{edges} } ],
	[ 0 .. 30, $leader ],
	'and each process on one arrow');

sub drawn_text
{
	my ($object) = @_;

	return join "\n", map { $_->{text} // () } @{ $object->{_ldraw_} };
}

sub processes_in
{
	my ($label) = @_;

	return map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } ($label =~ s/leader/$leader/r) =~ /([\d-]+)/g;
}

$node->stop;
done_testing();
