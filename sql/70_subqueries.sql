
-- For the join that replaces a scalar subquery without an aggregate. The cost keeps the check after
-- a sort and after other conditions, where the subquery would have been.
CREATE FUNCTION flake.too_many_rows(count bigint) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'flake_too_many_rows';
COMMENT ON FUNCTION flake.too_many_rows IS
	'internal: raises the error for a scalar subquery with more than one row';

CREATE FUNCTION flake.first_of(anyelement, anyelement) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'flake_first_of';
COMMENT ON FUNCTION flake.first_of(anyelement, anyelement) IS 'internal: the step of the aggregate';

CREATE AGGREGATE flake.first_of(anyelement) (
	SFUNC = flake.first_of, COMBINEFUNC = flake.first_of, STYPE = anyelement, PARALLEL = SAFE);
COMMENT ON AGGREGATE flake.first_of(anyelement) IS
	'internal: the value of a scalar subquery with one row, for types without min()';

GRANT EXECUTE ON FUNCTION flake.too_many_rows, flake.first_of(anyelement),
	flake.first_of(anyelement, anyelement) TO PUBLIC;
