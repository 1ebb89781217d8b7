# docs/reference.md lists exactly the public settings, functions and views, and the README's SQL runs.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $ROOT = "$FindBin::RealBin/../..";
my $LINK = qr/\[`([\w.]+)`\]\(([\w.-]+)#?([\w-]*)\)/;

my $node = start_node('manual');
my $reference = slurp_file("$ROOT/docs/reference.md");

# Maps the first column of a query to the second.
sub ask
{
	my ($query) = @_;

	return { map { split /\|/, $_, 2 } split /\n/, $node->safe_psql('postgres', "LOAD 'flake'; $query") };
}

sub rows_of
{
	my ($heading) = @_;
	my ($section) = $reference =~ /^## $heading\n(.*?)(?:^## |\z)/ms;

	return $section =~ /^\| \[.*/mg;
}

sub anchor_of
{
	my ($heading) = @_;

	return lc($heading) =~ s/[^\w -]//gr =~ tr/ /-/r;
}

# Each name must lead to a page that mentions it, and all its arguments or columns.
sub check_section
{
	my ($heading, $parts) = @_;
	my (@listed, @faults);

	for my $row (rows_of($heading))
	{
		while ($row =~ /$LINK/g)
		{
			my ($name, $file, $anchor) = ($1, $2, $3);
			my $page = slurp_file("$ROOT/docs/$file");

			push @listed, $name;
			push @faults, "$file has no heading $anchor"
			  if $anchor ne '' && !grep { anchor_of($_) eq $anchor } $page =~ /^#+ (.*)/mg;
			push @faults, map { "$file does not mention $_ of $name" }
			  grep { $page !~ /\b\Q$_\E\b/ } $name, split ' ', $parts->{$name} // '';
		}
	}
	push @faults, map { "$_ is listed, but does not exist" } grep { !exists $parts->{$_} } @listed;
	for my $name (sort keys %$parts)
	{
		my $count = grep { $_ eq $name } @listed;

		push @faults, "$name is listed $count times" if $count != 1;
	}
	is(join("\n", @faults), '', "$heading: all are listed once, and described");
	return;
}

my $settings = ask(
	q{
	SELECT name, format('%s; %s', current_setting(name),
		CASE context WHEN 'user' THEN 'anyone' WHEN 'superuser' THEN 'superusers' WHEN 'sighup' THEN 'configuration' END)
	FROM pg_settings WHERE name ~ '^flake\.(?!debug_)'});
my %stated = map { /^\| \[`(.*?)`\S* \| (?:`(.*?)` )?\| (\w+) \|/ ? ($1, ($2 // '') . "; $3") : () }
  rows_of('Settings');

check_section('Settings', { map { $_ => '' } keys %$settings });
is_deeply(\%stated, $settings, 'their defaults, and who may set them');

# A function is public if it has a comment, unless that says otherwise.
check_section(
	'Functions',
	ask(q{
		SELECT proname, array_to_string(proargnames, ' ') FROM pg_proc
		WHERE pronamespace = 'flake'::regnamespace AND proname !~ '^debug_'
			AND obj_description(oid, 'pg_proc') !~ 'internal'}) );
check_section(
	'Views',
	ask(q{
		SELECT relname, string_agg(attname, ' ') FROM pg_class JOIN pg_attribute ON attrelid = oid
		WHERE relnamespace = 'flake'::regnamespace AND relkind = 'v' GROUP BY 1}));

my $examples = join '', slurp_file("$ROOT/README.md") =~ /^```sql\n(.*?)^```/msg;
my $directory = $node->basedir;

$node->safe_psql('postgres', 'CREATE DATABASE readme');
$node->safe_psql('readme', $examples =~ s{'/tmp/}{'$directory/}gr);
is( $node->safe_psql(
		'readme', q{
		SELECT count(DISTINCT n), min(n) > 0
		FROM (SELECT count(*) FROM orders WHERE store = 7
			UNION ALL SELECT count(*) FROM orders_test WHERE store = 7
			UNION ALL SELECT count(*) FROM imported WHERE store = 7
			UNION ALL SELECT count(*) FROM documents WHERE v ->> 'store' = '7') counts (n)}),
	'1|t',
	"the README's deleted rows are restored, cloned, unloaded and loaded");

done_testing();
