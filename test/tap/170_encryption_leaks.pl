# A marker that is stored in an encrypted table turns up in no file of the cluster.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use File::Find;
use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Random bytes around the marker keep any compression from hiding it. They follow from the row.
my $MARKER = 'Zq7#Lw9@Xk3!';
my $ROWS = 6000;
my $ROOT = '5a' x 32;

my $node = start_node(
	'leaks',
	conf => qq{
	flake.root_key_command = 'cat root.key'
	flake.partition_rows = 1000
	max_parallel_workers_per_gather = 2
	parallel_setup_cost = 0
	parallel_leader_participation = off
	wal_compression = off
	shared_preload_libraries = flake});
use_node($node);
append_to_file($node->data_dir . '/root.key', $ROOT);

# The marker is put together at run time, since texts of queries and functions are plain. Only some
# rows have it, or a symbol table would replace it.
sql(sprintf q{
	CREATE FUNCTION marker() RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE RETURN decode('%s', 'hex');
	CREATE FUNCTION value(i int) RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
		RETURN CASE WHEN i %% 250 = 0 THEN marker() ELSE '' END || sha512(int4send(i)) || sha512(int8send(i))
			|| sha512(int4send(-i));
	CREATE FUNCTION rows_from(first int, last int) RETURNS TABLE (id int, value bytea) LANGUAGE sql STABLE
		AS 'SELECT i, value(i) FROM (SELECT generate_series(first, last)) s (i)'},
	unpack 'H*', $MARKER);

sub files_with
{
	my ($bytes) = @_;
	my @found;

	find(
		{
			no_chdir => 1,
			wanted => sub {
				open my $file, '<:raw', $_ or return;
				local $/ = undef;
				push @found, $_ if -f $file && index(<$file> // '', $bytes) >= 0;
				close $file;
			}
		},
		$node->data_dir,
		$node->logfile);
	return @found;
}

sub is_hidden
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	sql('CHECKPOINT');
	return is_deeply([ files_with($MARKER) ], [], $name);
}

# spills() says what the temporary files hold while a statement is running.
sql(q{
	CREATE FUNCTION temporary_files(directory text = 'base/pgsql_tmp') RETURNS SETOF text LANGUAGE plpgsql AS $$
	DECLARE
		path text;
	BEGIN
		FOR path IN SELECT directory || '/' || name FROM pg_ls_dir(directory, true, false) name LOOP
			IF (pg_stat_file(path, true)).isdir THEN
				RETURN QUERY SELECT temporary_files(path);
			ELSE
				RETURN NEXT path;
			END IF;
		END LOOP;
	END $$;
	CREATE FUNCTION spills() RETURNS text LANGUAGE sql AS $$
		SELECT CASE WHEN bool_or(position(marker() IN bytes) > 0) THEN 'plain'
			WHEN sum(length(bytes)) > 100000 THEN 'sealed' ELSE 'none' END
		FROM temporary_files() path, pg_read_binary_file(path, 0, 100000000, true) bytes
	$$});

sql(q{
	CREATE TABLE t (id int, value bytea, word text, doc jsonb) USING flake;
	CREATE TABLE loaded (LIKE t) USING flake;
	CREATE TABLE whole (LIKE t) PARTITION BY HASH (id);
	CREATE TABLE part PARTITION OF whole FOR VALUES WITH (MODULUS 1, REMAINDER 0) USING flake;
	CREATE MATERIALIZED VIEW summary USING flake AS TABLE t WITH NO DATA;
	CREATE STATISTICS pairs ON value, word FROM t;
	SELECT flake.set_options(name, encrypted => true) FROM unnest('{t,loaded,whole,summary}'::regclass[]) name;
	SELECT flake.create_stream('news', 't')});
my $created = sql('SELECT now()');
sql(qq{
	-- As the least, the most common and a JSON key, it would be in headers and statistics.
	INSERT INTO t SELECT *, jsonb_build_object(word, id)
	FROM rows_from(1, $ROWS), convert_from(marker(), 'UTF8') word;
	INSERT INTO t VALUES (0, value(0));
	UPDATE t SET id = -1 WHERE id = 250;
	SET flake.skew_handling = force;
	INSERT INTO whole TABLE t;
	INSERT INTO loaded TABLE t;
	REFRESH MATERIALIZED VIEW summary;
	ANALYZE t, whole, summary;
	SELECT flake.clone_table('t', 'copy');
	SELECT flake.clone_table('whole', 'second');
	DROP TABLE copy;
	SELECT flake.undrop_table('copy');
	INSERT INTO copy VALUES (0, value(0));
	SELECT flake.rekey('t');
	VACUUM t;
	VACUUM FULL t;
	ALTER TABLE copy ALTER id TYPE bigint});
is( sql('SELECT count(*) FROM t WHERE position(marker() IN value) > 0'),
	$ROWS / 250 + 1,
	'the table has the marker');
is(sql(q{SELECT bool_or(partition >= 2::numeric ^ 40) FROM flake.partitions WHERE relation = 'loaded'::regclass}),
	't', 'a load was parallel');

# It looks at its own temporary file before the last row.
sql('ALTER DATABASE postgres SET work_mem = 64');
my $statement = sql(
	q{SELECT flake.submit('SELECT word, doc, value FROM t UNION ALL SELECT spills(), NULL, NULL')});
is( sql(qq{SELECT flake.wait($statement);
		SELECT r ->> 'word', count(*) FROM flake.result($statement) r GROUP BY 1 ORDER BY 2, 1}),
	"succeeded\nsealed|1\n|1\n$MARKER|$ROWS",
	'a detached query returns it, through a sealed file');
sql('ALTER DATABASE postgres RESET work_mem');

my $file = $node->basedir . '/bad.csv';
append_to_file($file, "id,word\n1,fine\n2,fine\n3,fine\n$MARKER,bad\n");
sql("SELECT flake.copy_into('copy', '$file', on_error => 'continue')");
like(sql($_), qr/\Q$MARKER/, 'the error of a load quotes it')
  for 'SELECT error FROM flake.load_errors', 'SELECT first_error FROM flake.load_history';

# The history has the statements that bring values, and the errors that quote them. So would the log.
sql('ALTER DATABASE postgres SET log_min_messages = panic');
my %masked = (
	"(7, '$MARKER')" => '(***, ***)',
	"(7.5e1, 'it''s $MARKER' || \$a\$\$\$$MARKER\$a\$)" => '(***, *** || ***)',
	"(7, /* ' /* */ $MARKER */ -- ' $MARKER\n'$MARKER')" => "(***, *** ***\n***)",
	"(7, E'\\'$MARKER')" => '(***, E***');
my $insert = 'INSERT INTO copy AS "it\'s 1" (id, word) VALUES ';
sql($insert . $_) for sort keys %masked;
my $failing = 'UPDATE t SET id = word::int';
$node->psql('postgres', $failing);
$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM flake.query_history WHERE query = '$failing'");
is( sql(q{SELECT query FROM flake.query_history WHERE query LIKE '% AS "it%' ORDER BY started_at}),
	join("\n", map { $insert . $masked{$_} } sort keys %masked),
	'the history hides constants and comments');
sql("SELECT flake.submit('$failing')");
$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM flake.statements WHERE state = 'failed'});
is( sql(qq{SELECT error FROM flake.query_history WHERE query = '$failing'
		UNION SELECT error FROM flake.statements WHERE state = 'failed'}),
	'invalid input syntax for type integer: ***',
	'and the values in errors');

sql(q{
	CREATE FUNCTION complain(code text, word text) RETURNS bool LANGUAGE plpgsql PARALLEL SAFE
		AS 'BEGIN RAISE USING MESSAGE = word, ERRCODE = code; END';
	CREATE TABLE picky (id text, word text CHECK (complain('23514', word))) USING flake});
my %raising = map { $_ => "SELECT count(*) AS raised FROM t WHERE complain('$_', word)" } qw(55P03 22000 40001);
$raising{23514} = "SELECT flake.copy_into('picky', '$file') AS raised WHERE EXISTS (TABLE t)";
for my $code (sort keys %raising)
{
	my (undef, $shown) = $node->psql('postgres', "$raising{$code};
		SELECT error FROM flake.stored_profile(flake.last_query_id())", on_error_stop => 0);
	is($shown, '***', "a RAISE with SQLSTATE $code is hidden at once");
	my $id = sql("SELECT flake.submit(\$\$$raising{$code}\$\$, retries => 1)");
	is(sql("SELECT flake.wait($id); SELECT sqlstate, error FROM flake.statements WHERE statement_id = $id"),
		"failed\n$code|***", 'also that of a detached statement');
}
my $raised = q{FROM flake.query_history WHERE query LIKE '% AS raised%' AND state = 'failed'};
$node->poll_query_until('postgres', "SELECT count(*) = 8 $raised");
is(sql("SELECT count(*), error $raised GROUP BY error"), '8|***', 'and in the history');
is( sql(qq{SELECT query FROM flake.active_queries WHERE pid = pg_backend_pid() AND EXISTS (SELECT FROM t WHERE id > 1)}),
	'SELECT query FROM flake.active_queries WHERE pid = pg_backend_pid() AND EXISTS (SELECT FROM t WHERE id > ***)',
	'the constants of a running statement are hidden');
is( sql(qq{BEGIN; $insert (7, '$MARKER'); SELECT query FROM flake.stored_profile(flake.last_query_id()); ROLLBACK}),
	"$insert (***, ***)", 'as are those of one that is not flushed yet');
is_hidden('pages, WAL, inline rows, statistics, results and errors are sealed');

# Each returns what spills() says while it has temporary files.
sql(qq{
	CREATE FUNCTION look(text, bytea) RETURNS text LANGUAGE sql AS 'SELECT coalesce(\$1, spills())';
	CREATE AGGREGATE probe(bytea) (STYPE = text, SFUNC = look)});
my $open = sub { return "BEGIN; DECLARE c $_[0]; MOVE $_[1] c; SELECT spills(); COMMIT" };
my %spillers = (
	sort => $open->('NO SCROLL CURSOR FOR SELECT value FROM TABLE_ ORDER BY id % 7, value', 1),
	join => $open->('NO SCROLL CURSOR FOR SELECT a.value, b.value FROM TABLE_ a JOIN TABLE_ b USING (id)', 10),
	'scrolling cursor' =>
	  $open->('SCROLL CURSOR FOR SELECT value, random() FROM TABLE_', 'ALL'),
	'ordered aggregate' =>
	  'SELECT least(probe(value ORDER BY value), probe(value ORDER BY id)) FROM TABLE_');
my $small = q{SET flake.engine = require; SET flake.query_memory = 64; SET work_mem = 64;
	SET max_parallel_workers_per_gather = 0;};

is(sql($small . $spillers{$_} =~ s/TABLE_/t/gr), 'sealed', "the file of a $_ is sealed")
  for sort keys %spillers;
my %functions = (
	stream => 'value FROM news',
	'table of changes' => "data FROM flake.changes(NULL::t, '$created')",
	'detached result' => "* FROM flake.result($statement)");
is(sql('SET work_mem = 64;' . $open->("CURSOR FOR SELECT $functions{$_}", 1)), 'sealed', "so is that of a $_")
  for sort keys %functions;
my $rescans = qq{BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id, md5(value) FROM news WHERE id % 2 = 0;
	MOVE ALL c; FETCH BACKWARD 2 c; FETCH FIRST c;
	SELECT (SELECT count(*) FROM flake.result(id) r WHERE r ->> 'word' = 'sealed') FROM unnest('{$statement,$statement}'::bigint[]) id;
	SELECT count(*), max(n) FROM flake.result($statement) WITH ORDINALITY r (doc, n)};
is(sql("SET work_mem = 64; $rescans"), sql("SET work_mem = '64MB'; $rescans"),
	'their rows can be filtered, and read backward and again');
my $ordered = q{SELECT md5(string_agg(value, '' ORDER BY value DESC)),
	md5(string_agg(value, '' ORDER BY word, id)) FROM t};
is(sql($small . $ordered), sql("SET flake.engine = off; SET work_mem = '64MB'; $ordered"),
	'sealed runs merge in the right order');
is( sql(qq{$small BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id, value = value(id), random() < 1 FROM part;
		MOVE ALL c; FETCH ABSOLUTE 2 c; FETCH PRIOR c}),
	sql('SELECT id, true, true FROM (SELECT id FROM part LIMIT 2) s ORDER BY id DESC'),
	'a cursor goes back through sealed rows');
is( sql(q{SET work_mem = 64; SET maintenance_work_mem = '1MB';
		SELECT flake.set_options('t', cluster_by => '{value}', auto_cluster => false);
		SELECT flake.recluster('t') > 0; SELECT count(*) FROM t WHERE value = value(id)}),
	"\nt\n$ROWS",
	'reclustering sorts through a sealed file');
is(sql('SET work_mem = 64; SELECT count(*) FROM news'), $ROWS + 1, 'so does a stream');

is_deeply([ files_with(pack 'H*', $ROOT) ], [], 'the root key is in no file');
is_deeply([ files_with($ROOT) ], [ $node->data_dir . '/root.key' ], 'and as digits only in its own');

# The same searches find the marker where nothing is encrypted.
sql(qq{CREATE TABLE plain USING flake AS SELECT * FROM rows_from(1, $ROWS); CHECKPOINT});
my %has_marker = map { $_ => 1 } files_with($MARKER);
ok($has_marker{ table_file($node, 'plain') }, 'a plain table shows the marker');
is( sql("SET flake.root_key_command = ''; $small" . $spillers{$_} =~ s/TABLE_/plain/gr),
	'plain', "and so does the file of a $_ without a root key")
  for sort keys %spillers;

# The steps of docs/encryption.md for a table that was plain.
sql(q{
	INSERT INTO plain VALUES (0, value(0));
	ANALYZE plain, flake.commit_catalog, flake.partition_catalog;
	SELECT flake.set_options('plain', encrypted => true);
	VACUUM FULL plain;
	SELECT flake.purge('plain')});

# VACUUM FULL would copy the rows that an older snapshot sees.
await('count(*) = 0 FROM pg_stat_activity WHERE pid <> pg_backend_pid()'
	  . ' AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)');
sql(q{
	VACUUM FULL flake.partition_catalog, flake.commit_catalog, pg_statistic, pg_statistic_ext_data;
	CHECKPOINT});
is_deeply([ grep { !/pg_wal/ } files_with($MARKER) ], [], 'afterwards only old WAL has it');

# Each of these is the first statement of its connection that needs the library.
sql(qq{CREATE TABLE points AS SELECT '$created'::flake.point AS since});
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
is(sql('SET work_mem = 64;' . $open->("CURSOR FOR SELECT $_", 1)), 'sealed', "without preloading: $_")
  for $functions{'detached result'}, 'data FROM points, flake.changes(NULL::t, since)';

done_testing();
