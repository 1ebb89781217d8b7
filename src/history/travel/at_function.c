/*
 * flake.at() where it has not become a scan, as in a select list. It runs that scan as its caller.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "src/am/past/scan.h"

static Oid
table_of_type(Oid type_id)
{
	Oid relation_id = get_typ_typrelid(type_id);
	char kind = OidIsValid(relation_id) ? get_rel_relkind(relation_id) : '\0';

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_MATVIEW)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("type %s is not the row type of a table", format_type_be(type_id)),
						errhint("Write flake.at(NULL::my_table, point). To see a view's past, set "
								"flake.as_of.")));
	return relation_id;
}

static ParamListInfo
point_parameter(FunctionCallInfo fcinfo)
{
	ParamListInfo parameters = makeParamList(1);

	parameters->params[0] = (ParamExternData){.value = PG_GETARG_DATUM(1),
											  .isnull = PG_ARGISNULL(1),
											  .pflags = PARAM_FLAG_CONST,
											  .ptype = flake_point_type()};
	return parameters;
}

FLAKE_SQL_FUNCTION(flake_at);

Datum
flake_at(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid table_id = table_of_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	const char *name = quote_qualified_identifier(get_namespace_name(get_rel_namespace(table_id)),
												  get_rel_name(table_id));
	SPIExecuteOptions options = {.params = point_parameter(fcinfo),
								 .read_only = true,
								 .dest = CreateDestReceiver(DestTuplestore)};

	/* The receiver puts the gaps of dropped columns back. */
	InitMaterializedSRF(fcinfo, 0);
	SetTuplestoreDestReceiverParams(options.dest, result->setResult,
									result->econtext->ecxt_per_query_memory, false, result->setDesc,
									"the table's columns have just been changed");
	SPI_connect();
	if (SPI_execute_extended(psprintf("SELECT * FROM %s TABLESAMPLE flake.past($1)", name),
							 &options) < 0)
		elog(ERROR, "could not read the past of table %s", name);
	SPI_finish();
	return (Datum) 0;
}
