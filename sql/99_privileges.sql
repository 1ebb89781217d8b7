-- The catalog holds users' values, so take back whatever ALTER DEFAULT PRIVILEGES has granted.
DO $$
DECLARE
	granted record;
BEGIN
	FOR granted IN
		SELECT DISTINCT c.oid::regclass AS relation, a.grantee
		FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a, pg_catalog.pg_depend d
		WHERE a.grantee <> c.relowner AND c.relkind IN ('m', 'S')
			AND (d.classid, d.objid, d.deptype) = (c.tableoid, c.oid, 'e')
			AND d.refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'flake')
	LOOP
		EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', granted.relation,
			CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END);
	END LOOP;
END
$$;
