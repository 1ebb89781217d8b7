-- Cron lines and intervals: when they fire, and which are refused.
\pset format unaligned
\pset tuples_only on
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE FUNCTION pg_temp.ticks(schedule text, zone text, after timestamptz, count int) RETURNS SETOF timestamptz
LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1 .. count LOOP
		after := flake.next_tick(schedule, zone, after);
		RETURN NEXT after;
	END LOOP;
END $$;

SELECT schedule, array(SELECT to_char(t, 'Dy YYYY-MM-DD HH24:MI:SS') FROM pg_temp.ticks(schedule, 'UTC', '2026-01-30 23:50', 3) t)
FROM unnest(ARRAY['* * * * *', E' */20\t*  * * * ', '5/25 1-5/4 * * *', '0 0 31 * *', '0 0 l * *', '0 0 29 feb *',
	'0 0 29 2 */7', '0 0 13 * FRI', '0 0 */10 * Friday', '0 9 * mar-apr,Dec sat-sun', '0 0 30 2 7', '@hourly',
	'@daily', '@weekly', '@monthly', '@YEARLY', '1 second', '90 min', '1 day 2 hours', '01:30', 'PT5M']) schedule;

-- Berlin skips 02:00 to 03:00 on 29 March, and repeats that hour on 25 October.
SELECT schedule, array(SELECT to_char(t, 'DD HH24:MI') FROM pg_temp.ticks(schedule, 'Europe/Berlin', after, 4) t)
FROM unnest('{2026-03-28 23:45, 2026-10-24 23:45}'::timestamptz[]) after,
	unnest(ARRAY['30 2 * * *', '0,30 2,3 * * *', '30 * * * *', '*/30 2 * * *']) schedule ORDER BY after, schedule COLLATE "C";
SELECT flake.next_tick('30 2 * * *', 'Europe/Berlin', '2026-10-25 01:10'), flake.next_tick('0 0 1 1 *', 'Etc/GMT-2', '1969-06-01');
SELECT flake.next_tick('0 12 * * *', 'America/New_York', '9999-07-01'), flake.next_tick('* * * * *', 'utc', '1999-12-31 23:58:59.5');

-- Random lines, around changes of the clock, against a walk through every minute.
CREATE FUNCTION pg_temp.field(low int, high int, names text[], OUT word text, OUT members int[]) LANGUAGE plpgsql AS $$
DECLARE
	first int;
	last int;
	step int;
	kind float8;
BEGIN
	FOR i IN 0 .. floor(random() * random() * 4) LOOP
		kind := random();
		first := low + floor(random() * (high - low + 1) * CASE WHEN random() < 0.5 THEN 0.17 ELSE 1 END);
		last := first + floor(random() * (high - first + 1));
		step := 1 + floor(random() * 5);
		IF kind < 0.35 THEN
			first := low;
			last := high;
			step := CASE WHEN kind < 0.25 THEN 1 ELSE step END;
			word := concat_ws(',', word, '*' || coalesce('/' || nullif(step, 1), ''));
		ELSIF kind < 0.65 THEN
			last := first;
			word := concat_ws(',', word, coalesce(names[first - low + 1], first::text));
		ELSE
			word := concat_ws(',', word, format('%s-%s/%s', coalesce(names[first - low + 1], first::text), last, step));
		END IF;
		members := members || array(SELECT generate_series(first, last, step));
	END LOOP;
END $$;

-- Among them are changes by half an hour, at midnight, by two hours, and by a whole day.
CREATE TEMP TABLE minutes AS
SELECT zone, middle, at, local, max(local) OVER (PARTITION BY zone, middle ORDER BY at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS shown
FROM (VALUES ('Europe/Berlin', '2024-03-31 01:00'::timestamptz), ('Europe/Berlin', '2024-10-27 01:00'),
	('America/Sao_Paulo', '2018-02-18 02:00'), ('America/Sao_Paulo', '2018-11-04 03:00'),
	('Australia/Lord_Howe', '2024-04-06 15:00'), ('Australia/Lord_Howe', '2024-10-05 15:30'),
	('Antarctica/Troll', '2023-10-29 01:00'), ('Pacific/Apia', '2011-12-30 10:00'),
	('Asia/Kathmandu', '2024-02-29 12:00'), ('UTC', '1999-12-31 12:00')) changes (zone, middle),
	generate_series(middle - '26h'::interval, middle + '26h', '1 min') at, timezone(zone, at) local;

CREATE TEMP TABLE walk AS
SELECT zone, middle, at, wall = local AS is_shown, wall > shown AS is_new, date_part('minute', wall)::int AS minute,
	date_part('hour', wall)::int AS hour, date_part('day', wall)::int AS day, date_part('month', wall)::int AS month,
	date_part('dow', wall)::int AS weekday
FROM minutes, generate_series(least(shown + '1 min', local), local, '1 min') wall WHERE shown IS NOT NULL;
CREATE INDEX ON walk (middle);

SELECT setseed(0.34);
DO $$
DECLARE
	m record; h record; d record; mo record; w record; change record;
	line text;
	expected timestamptz[];
	starts timestamptz[];
	wrong timestamptz;
	firing int := 0;
BEGIN
	FOR change IN SELECT * FROM (SELECT DISTINCT zone, middle FROM minutes) c, generate_series(1, 50) ORDER BY middle LOOP
		m := pg_temp.field(0, 59, NULL);
		h := pg_temp.field(0, 23, NULL);
		d := pg_temp.field(1, 31, NULL);
		mo := pg_temp.field(1, 12, '{jan,FEB,3,april,may,jun,7,aug,sep,Oct,nov,dec}');
		w := pg_temp.field(0, 7, '{sun,mon,2,WED,thursday,fri,sat}');
		IF random() < 0.7 THEN
			SELECT '*' AS word, array(SELECT generate_series(1, 12)) AS members INTO mo;
		END IF;
		line := concat_ws(' ', m.word, h.word, d.word, mo.word, w.word);
		expected := array(
			SELECT DISTINCT at FROM walk,
				LATERAL (SELECT day = ANY (d.members), weekday = ANY (w.members) OR weekday + 7 = ANY (w.members)) b (by_date, by_weekday)
			WHERE middle = change.middle AND minute = ANY (m.members) AND hour = ANY (h.members) AND month = ANY (mo.members)
				AND CASE WHEN d.word LIKE '*%' OR w.word LIKE '*%' THEN by_date AND by_weekday ELSE by_date OR by_weekday END
				AND CASE WHEN m.word LIKE '*%' OR h.word LIKE '*%' THEN is_shown ELSE is_new END
			ORDER BY at);
		firing := firing + (expected <> '{}')::int;

		-- From each tick, and from any moment near the change.
		starts := expected || (change.middle - '26h'::interval)
			|| array(SELECT change.middle + (random() - 0.5) * '5h'::interval FROM generate_series(1, 10));
		SELECT min(start) INTO wrong FROM unnest(starts) start
		WHERE least(flake.next_tick(line, change.zone, start), change.middle + '26h 1s')
			<> coalesce(expected[width_bucket(start, expected) + 1], change.middle + '26h 1s');
		IF wrong IS NOT NULL THEN
			RAISE WARNING '"%" in % is wrong after %', line, change.zone, wrong;
		END IF;
	END LOOP;
	RAISE NOTICE 'most lines fired: %', firing > 250;
END $$;

CREATE FUNCTION pg_temp.refusal(schedule text, zone text = 'UTC', after timestamptz = '2026-01-01') RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
	RETURN flake.next_tick(schedule, zone, after);
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SELECT pg_temp.refusal(schedule)
FROM unnest(ARRAY['', '5', '* * * *', '* * * * * *', '60 * * * *', '* 24 * * *', '* * 0 * *', '* * * 13 *', '* * * * 8',
	'99999999999 * * * *', '5-1 * * * *', '*/0 * * * *', '*/61 * * * *', '*/ * * * *', '1,,2 * * * *', '1, * * * *',
	'-1 * * * *', '1- * * * *', '1-2-3 * * * *', '*-5 * * * *', 'mon * * * *', '* * * * mo', '* * * * jan', '* * L-1 * *',
	'0 0 30 2 *', '0 0 31 4,6 *', '@reboot', 'often', '0 seconds', '999 ms', '-1 hour', '1 day -1 hour', '367 days',
	'1 month', '99999999999999999999 days', '2000000000 days', 'infinity', repeat('1,', 501)]) schedule;
SELECT pg_temp.refusal('* 2 25-31 3 */7', 'Europe/Berlin');
SELECT pg_temp.refusal('* * * * *', zone) FROM unnest(ARRAY['', 'Mars/Olympus', 'UTC+2', '+02:00', 'Europe/Berlin2', 'Europe']) zone;
SELECT count(*) > 300, array_agg(name) FILTER (WHERE pg_temp.refusal('* * * * *', name) !~ '^2026-') FROM pg_timezone_names;
SELECT pg_temp.refusal('* * * * *', 'UTC', after) FROM unnest('{infinity, -infinity, 10000-01-01}'::timestamptz[]) after;
SELECT flake.next_tick('61 * * * *');
