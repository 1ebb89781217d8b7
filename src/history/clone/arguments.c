/*
 * What the functions that clone and undrop check alike.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "src/am/past/as_of.h"
#include "src/history/clone/arguments.h"

void
flake_check_may_create(const char *function)
{
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
	if (flake_as_of() != NULL)
		ereport(ERROR, (errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
						errmsg("cannot execute %s while flake.as_of is set", function),
						errhint("Reset it. To clone the past, pass the point as \"at\".")));
}

static List *
split_words(Datum written, int most)
{
	List *words;
	bool is_valid = SplitIdentifierString(TextDatumGetCString(written), '.', &words) &&
					words != NIL && list_length(words) <= most;

	for (int i = 0; is_valid && i < list_length(words); i++)
		is_valid = *(const char *) list_nth(words, i) != '\0';
	if (!is_valid)
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("\"%s\" is not a valid name for a %s", TextDatumGetCString(written),
							   most == 1 ? "schema" : "table"),
						errhint("Write it as in SQL, in double quotes if it needs them.")));
	return words;
}

FlakeName
flake_parse_name(Datum written)
{
	List *words = split_words(written, 2);

	return (FlakeName){list_length(words) == 2 ? linitial(words) : NULL, llast(words)};
}

const char *
flake_parse_schema_name(Datum written)
{
	return linitial(split_words(written, 1));
}

bool
flake_may_use_schema(Oid role, Oid schema_id, const char *privilege)
{
	return DatumGetBool(DirectFunctionCall3(has_schema_privilege_id_id, ObjectIdGetDatum(role),
											ObjectIdGetDatum(schema_id),
											CStringGetTextDatum(privilege)));
}

void
flake_check_may_use_schema(Oid schema_id, const char *privilege)
{
	if (!flake_may_use_schema(GetUserId(), schema_id, privilege))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SCHEMA, get_namespace_name(schema_id));
}

List *
flake_list_relations(List *schema_ids, List *owners)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, NULL, 0, NULL);
	List *ids = NIL;
	HeapTuple row;

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(row);

		CHECK_FOR_INTERRUPTS();
		if (strchr("rpvmSf", class->relkind) != NULL &&
			(list_member_oid(schema_ids, class->relnamespace) ||
			 list_member_oid(owners, class->relowner)))
			ids = lappend_oid(ids, class->oid);
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	list_sort(ids, list_oid_cmp);
	return ids;
}

List *
flake_list_schemas(List *owners)
{
	Relation catalog = table_open(NamespaceRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, NamespaceOidIndexId, true, NULL, 0, NULL);
	List *ids = NIL;
	HeapTuple row;

	while (HeapTupleIsValid(row = systable_getnext(scan)))
		if (owners == NIL ||
			list_member_oid(owners, ((Form_pg_namespace) GETSTRUCT(row))->nspowner))
			ids = lappend_oid(ids, ((Form_pg_namespace) GETSTRUCT(row))->oid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return ids;
}
