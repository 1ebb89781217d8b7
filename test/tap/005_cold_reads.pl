# Reads from the file give the same rows whichever way they take.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('cold_reads', conf => 'max_parallel_workers_per_gather = 0');

# A hole makes the partitions cross from the first segment file into the second.
create_twins($node, 't');
insert_twins($node, 't', 1, 1000);
my $file = table_file($node, 't');
my $segment_bytes = $node->safe_psql('postgres', "SELECT pg_size_bytes(current_setting('segment_size'))");
$node->stop;
truncate $file, $segment_bytes - 50 * $PAGE or die "$file: $!";
$node->start;
insert_twins($node, 't', 1001, 100000);
ok(-s "$file.1", 'the table has a second segment');

my @filters = ('true', 'id BETWEEN 30000 AND 30100', 'id % 40000 = 7');
my $queries = sub {
	my ($table) = @_;
	return join ';', map { digest_sql("$table WHERE $_") } @filters;
};
my $expected = $node->safe_psql('postgres', $queries->('t_heap'));

sub evict_from_kernel
{
	for my $segment ($file, "$file.1")
	{
		system_or_bail('sync', $segment);
		system_or_bail('dd', "if=$segment", 'iflag=nocache', 'count=0', 'status=none');
	}
	return;
}

sub pid_of
{
	return shift->query_safe('SELECT pg_backend_pid()');
}

# How many reads the kernel has completed on a process's ring; undefined if it does not say.
sub ring_completions
{
	my ($pid) = @_;
	my ($ring) = grep { (readlink($_) // '') =~ /io_uring/ } glob "/proc/$pid/fd/*";

	return 0 unless defined $ring;
	return (slurp_file($ring =~ s{/fd/}{/fdinfo/}r) =~ /^CqTail:\s*(\d+)/m)[0];
}

# io_uring_setup(), whose number all architectures share, finds fault with a null argument if allowed.
sub can_use_ring
{
	my ($pid) = @_;
	return syscall(425, 1, 0) < 0 && $!{EFAULT} && slurp_file("/proc/$pid/maps") =~ /liburing/;
}

sub check_reads
{
	my ($name, $setting, $uses_ring) = @_;
	my $session = $node->background_psql('postgres');
	my $pid = pid_of($session);

	for my $engine ('off', 'force')
	{
		evict_from_kernel();
		is( $session->query_safe(
				"SET flake.enable_io_uring = $setting; SET flake.engine = $engine;"
				  . $queries->('t')),
			$expected,
			"$name, engine $engine: the rows are heap's");
	}
  SKIP:
	{
		my $completions = ring_completions($pid);

		skip 'io_uring cannot be used or observed here', 1
		  unless can_use_ring($pid) && defined $completions;
		skip 'files in memory are never cold', 1 if `stat -f -c %T '$file'` =~ /tmpfs/;
		is($completions > 0 ? 'ring' : 'plain', $uses_ring ? 'ring' : 'plain', "$name: the path");
	}
	$session->quit;
	return;
}

$node->restart;
check_reads('io_uring on', 'on', 1);
check_reads('io_uring off', 'off', 0);

# No page of the table but the first is in buffers. A first run brings the catalogs there.
my $session = $node->background_psql('postgres');

sub pages_read
{
	my $explain = 'EXPLAIN (ANALYZE, BUFFERS, FORMAT YAML) ' . shift;

	$session->query_safe("SET flake.engine = require; $explain");
	return ($session->query_safe($explain) =~ /Shared Read Blocks: (\d+)/)[0];
}

# The hashes are most of what lies after the hole.
my $pages = 50 + (-s "$file.1") / $PAGE;
my $all = pages_read('SELECT sum(hashtext(hash)) FROM t');
ok($all > 0.8 * $pages && $all < $pages + 10, 'EXPLAIN counts the pages of a column')
  or diag "$all pages read of $pages";
cmp_ok(pages_read('SELECT sum(hashtext(tag)) FROM t'), '<', $all / 5, 'other columns are not read');
cmp_ok(pages_read("SELECT hash FROM t WHERE $filters[1]"), '<', $all / 5, 'nor are pruned blocks');
cmp_ok(pages_read("SELECT hash FROM t WHERE $filters[2]"),
	'<', $all / 5, 'nor blocks in which no row passes the filter');
$session->quit;

for my $call ('setup', 'enter')
{
	restart_with_fault($node, FAULT_FORBID => $call);
	check_reads("io_uring_$call forbidden", 'on', 0);
}

restart_with_fault($node, FAULT_READS => 'short');
check_reads('short reads, then io_uring', 'on', 1);
check_reads('short and interrupted reads', 'off', 0);

# Scans that end early or fail leave reads in flight, and 100 cursors want more files than allowed.
$node->append_conf('postgresql.conf', 'max_files_per_process = 64');
restart_with_fault($node, FAULT_READS => 'uncached');
$session = $node->background_psql('postgres');
my $descriptors = '/proc/' . pid_of($session) . '/fd/*';
for my $engine ('off', 'force')
{
	$session->query_safe("SET flake.engine = $engine");
	evict_from_kernel();
	like($session->query_safe("SELECT outcome('SELECT max(hash || 1 / (id - 5)) FROM t')"),
		qr/^22012 /, "engine $engine: an error ends a cold scan");
	is( $session->query_safe(
			join '',
			'BEGIN;',
			map({ "DECLARE c$_ CURSOR FOR SELECT id FROM t; MOVE 1 IN c$_;" } 1 .. 100),
			map({ "MOVE 1500 IN c$_; FETCH c$_;" } 1 .. 100), 'ROLLBACK'),
		join("\n", (1502) x 100),
		"engine $engine: cursors go on after their files were closed for them");
	cmp_ok(scalar(grep { (readlink($_) // '') eq $file } glob $descriptors),
		'<=', 1, "engine $engine: only PostgreSQL's own descriptor stays open");
}
$session->quit;

$node->stop;
done_testing();
