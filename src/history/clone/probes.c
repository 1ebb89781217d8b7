/*
 * What sql/61_definitions.sql needs to do by OID. In SQL it would go through a name or a cast,
 * behind which another role can put its own code.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "commands/sequence.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/base/compat.h"

typedef struct RoundTrip
{
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
} RoundTrip;

static Relation
open_sequence(Oid id)
{
	Relation sequence = relation_open(id, AccessShareLock);

	if (sequence->rd_rel->relkind != RELKIND_SEQUENCE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a sequence", RelationGetRelationName(sequence))));
	if (pg_class_aclcheck(id, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_SEQUENCE, RelationGetRelationName(sequence));
	return sequence;
}

FLAKE_SQL_FUNCTION(flake_sequence_state);

Datum
flake_sequence_state(PG_FUNCTION_ARGS)
{
	Relation sequence = open_sequence(PG_GETARG_OID(0));
	TupleTableSlot *row = table_slot_create(sequence, NULL);
	TableScanDesc scan = table_beginscan(sequence, GetActiveSnapshot(), 0, NULL);
	bool nulls[2] = {true, true};
	Datum values[2] = {0};
	TupleDesc columns;

	if (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		values[0] = slot_getattr(row, SEQ_COL_LASTVAL, &nulls[0]);
		values[1] = slot_getattr(row, SEQ_COL_CALLED, &nulls[1]);
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	relation_close(sequence, NoLock);
	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}

static RoundTrip *
plan_round_trip(FmgrInfo *caller)
{
	RoundTrip *trip = MemoryContextAlloc(caller->fn_mcxt, sizeof(RoundTrip));
	Oid type = get_fn_expr_argtype(caller, 0);
	bool is_varlena;
	Oid function;

	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info_cxt(function, &trip->output, caller->fn_mcxt);
	getTypeInputInfo(type, &function, &trip->input_parameter);
	fmgr_info_cxt(function, &trip->input, caller->fn_mcxt);
	return trip;
}

FLAKE_SQL_FUNCTION(flake_check_domains);

/* Reading a value runs the checks of all domains in it. */
Datum
flake_check_domains(PG_FUNCTION_ARGS)
{
	RoundTrip *trip = fcinfo->flinfo->fn_extra;

	if (trip == NULL)
		fcinfo->flinfo->fn_extra = trip = plan_round_trip(fcinfo->flinfo);
	InputFunctionCall(&trip->input,
					  PG_ARGISNULL(0) ? NULL
									  : OutputFunctionCall(&trip->output, PG_GETARG_DATUM(0)),
					  trip->input_parameter, -1);
	PG_RETURN_BOOL(true);
}
