-- One type says when, since overloads on timestamptz and interval would make a literal ambiguous.

CREATE TYPE flake.point;

CREATE FUNCTION flake.point_in(cstring) RETURNS flake.point
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_in';

CREATE FUNCTION flake.point_out(flake.point) RETURNS cstring
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_out';

CREATE FUNCTION flake.point_receive(internal) RETURNS flake.point
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_receive';

CREATE FUNCTION flake.point_send(flake.point) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_send';

CREATE TYPE flake.point (INPUT = flake.point_in, OUTPUT = flake.point_out,
	RECEIVE = flake.point_receive, SEND = flake.point_send, INTERNALLENGTH = 16, ALIGNMENT = double);
COMMENT ON TYPE flake.point IS 'a time, an offset from now, or the moment before or after a statement';

CREATE FUNCTION flake.point_of(timestamptz) RETURNS flake.point
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_of_time';

CREATE FUNCTION flake.point_of(interval) RETURNS flake.point
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_of_offset';

CREATE FUNCTION flake.point_of(timestamp) RETURNS flake.point
LANGUAGE sql STABLE STRICT PARALLEL SAFE RETURN flake.point_of($1::timestamptz);

CREATE FUNCTION flake.point_of(date) RETURNS flake.point
LANGUAGE sql STABLE STRICT PARALLEL SAFE RETURN flake.point_of($1::timestamptz);

CREATE CAST (timestamptz AS flake.point) WITH FUNCTION flake.point_of(timestamptz) AS IMPLICIT;
CREATE CAST (interval AS flake.point) WITH FUNCTION flake.point_of(interval) AS IMPLICIT;
CREATE CAST (timestamp AS flake.point) WITH FUNCTION flake.point_of(timestamp) AS IMPLICIT;
CREATE CAST (date AS flake.point) WITH FUNCTION flake.point_of(date) AS IMPLICIT;

CREATE FUNCTION flake.before(statement_id bigint) RETURNS flake.point
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_before';
COMMENT ON FUNCTION flake.before IS 'the moment before a statement''s transaction committed';

CREATE FUNCTION flake.after(statement_id bigint) RETURNS flake.point
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_point_after';
COMMENT ON FUNCTION flake.after IS 'the moment at which a statement''s transaction committed';
