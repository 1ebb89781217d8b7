/*
 * Lets tests reach high row numbers without writing that many rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/rel.h"

#include "src/am/table.h"
#include "src/base/compat.h"

FLAKE_SQL_FUNCTION(flake_debug_skip_rows);

Datum
flake_debug_skip_rows(PG_FUNCTION_ARGS)
{
	int32 count = PG_GETARG_INT32(1);
	Relation relation;

	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to skip row numbers")));
	if (count <= 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("count must be positive, not %d", count)));
	PreventCommandIfReadOnly("debug_skip_rows()");
	relation = table_open(PG_GETARG_OID(0), RowExclusiveLock);
	if (!flake_is_table(relation) || RELATION_IS_OTHER_TEMP(relation))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a flake table that this session can write",
							   RelationGetRelationName(relation))));
	GetTopFullTransactionId();
	flake_store_reserve_rows(relation, (uint32) count);
	table_close(relation, NoLock);
	PG_RETURN_VOID();
}
