/*
 * Anybody can write such a view by hand, so nothing about its form is taken on trust.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/varlena.h"

#include "src/base/compat.h"
#include "src/base/random.h"
#include "src/base/tables.h"
#include "src/history/stream/definition.h"

/* The parser gives this format only to functions of pg_catalog. */
#define INTERNAL_FORMAT COERCE_SQL_SYNTAX

FuncExpr *
flake_internal_call(const char *name, List *arguments)
{
	Oid types[FUNC_MAX_ARGS];
	FuncExpr *call;
	ListCell *cell;

	arguments = lappend(arguments, makeNullConst(INTERNALOID, -1, InvalidOid));
	foreach(cell, arguments)
		types[foreach_current_index(cell)] = exprType(lfirst(cell));
	call = makeFuncExpr(flake_own_function_id(name, types, list_length(arguments)), RECORDOID,
						arguments, InvalidOid, InvalidOid, INTERNAL_FORMAT);
	call->funcretset = true;
	return call;
}

void
flake_require_internal_call(const Node *call)
{
	if (call == NULL || !IsA(call, FuncExpr) ||
		((const FuncExpr *) call)->funcformat != INTERNAL_FORMAT)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("the functions that read a stream cannot be called from SQL"),
						errhint("Select from the stream, or call flake.changes().")));
}

static Oid
creation_schema(const char *name, char **own_name)
{
	List *words;
	List *names = NIL;
	ListCell *cell;
	Oid schema;

	if (!SplitIdentifierString(pstrdup(name), '.', &words) || words == NIL ||
		list_length(words) > 3 || *(char *) llast(words) == '\0')
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("\"%s\" is not a valid name for a stream", name),
						errhint("Write it as in SQL: name, schema.name, or in double quotes.")));
	foreach(cell, words)
		names = lappend(names, makeString(lfirst(cell)));
	schema = QualifiedNameGetCreationNamespace(names, own_name);
	if (isAnyTempNamespace(schema))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a stream cannot be temporary"),
				 errhint("Name a permanent schema.")));
	return schema;
}

static void
refuse_reserved_name(const char *name)
{
	if (strcmp(name, "metadata$action") == 0 || strcmp(name, "metadata$isupdate") == 0 ||
		strcmp(name, "metadata$row_id") == 0)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("source has a column \"%s\", which a stream would add", name),
						errhint("Create the stream on a view that renames the column.")));
}

static void
describe_columns(TupleDesc descriptor, StringInfo names, StringInfo definitions)
{
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);
		const char *name = quote_identifier(NameStr(column->attname));

		if (column->attisdropped)
			continue;
		refuse_reserved_name(NameStr(column->attname));
		appendStringInfo(names, "%s%s", names->len > 0 ? ", " : "", name);
		appendStringInfo(
			definitions, "%s %s", name,
			format_type_extended(column->atttypid, column->atttypmod,
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
		if (column->attcollation != get_typcollation(column->atttypid))
			appendStringInfo(definitions, " COLLATE %s",
							 generate_collation_name(column->attcollation));
		appendStringInfoString(definitions, ", ");
	}
}

/* As security_invoker, it makes a cached plan depend on the reader's policies. */
static char *
view_command(const char *name, Relation source, bool is_append_only)
{
	const char *own_schema = quote_identifier(get_namespace_name(flake_extension_schema()));
	StringInfo names = makeStringInfo();
	StringInfo definitions = makeStringInfo();
	int64 token;

	flake_random_bytes(&token, sizeof(token));
	describe_columns(RelationGetDescr(source), names, definitions);
	return psprintf("CREATE VIEW %s WITH (security_invoker) AS "
					"WITH source AS (SELECT %s FROM %s), loader AS (SELECT FROM %s.stream_loader) "
					"SELECT * FROM %s.stream_rows('" INT64_FORMAT "'::bigint, %s) AS changes(%s"
					"\"metadata$action\" pg_catalog.text, \"metadata$isupdate\" boolean, "
					"\"metadata$row_id\" pg_catalog.text)",
					name, names->data,
					quote_qualified_identifier(get_namespace_name(RelationGetNamespace(source)),
											   RelationGetRelationName(source)),
					own_schema, own_schema, token, is_append_only ? "true" : "false",
					definitions->data);
}

Oid
flake_create_stream_view(const char *name, Oid source_id, bool is_append_only)
{
	char *own_name;
	Oid schema = creation_schema(name, &own_name);
	Relation source = relation_open(source_id, NoLock);
	char *command = view_command(quote_qualified_identifier(get_namespace_name(schema), own_name),
								 source, is_append_only);

	if (RelationUsesLocalBuffers(source))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a stream cannot have a temporary source"),
						errhint("Use flake.changes(), or a permanent source.")));
	if (OidIsValid(get_relname_relid(own_name, schema)))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_TABLE),
						errmsg("relation \"%s\" already exists", own_name),
						errhint("DROP VIEW drops a stream.")));
	relation_close(source, NoLock);
	SPI_connect();
	SPI_execute(command, false, 0);
	SPI_finish();
	return get_relname_relid(own_name, schema);
}

/* NULL unless the query has one item in FROM, and no condition. */
static RangeTblEntry *
only_entry(const Query *query)
{
	const RangeTblRef *reference;

	if (query->commandType != CMD_SELECT || list_length(query->jointree->fromlist) != 1 ||
		query->jointree->quals != NULL)
		return NULL;
	reference = linitial(query->jointree->fromlist);
	return IsA(reference, RangeTblRef) ? rt_fetch(reference->rtindex, query->rtable) : NULL;
}

static bool
is_value(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull;
}

RangeTblFunction *
flake_stream_call(const Query *query)
{
	const RangeTblEntry *entry = list_length(query->cteList) == 2 ? only_entry(query) : NULL;
	RangeTblFunction *function;
	const FuncExpr *call;

	if (entry == NULL || list_length(entry->functions) != 1 || entry->funcordinality)
		return NULL;
	function = linitial(entry->functions);
	call = (const FuncExpr *) function->funcexpr;
	if (!IsA(call, FuncExpr) ||
		call->funcid != flake_own_function_id("stream_rows", (Oid[]){INT8OID, BOOLOID}, 2))
		return NULL;
	return is_value(linitial(call->args)) && is_value(lsecond(call->args)) ? function : NULL;
}

int64
flake_stream_token(const FuncExpr *call)
{
	return is_value(linitial(call->args))
			   ? DatumGetInt64(((Const *) linitial(call->args))->constvalue)
			   : 0;
}

/* Are the view's columns the function's, and are those the source's and the metadata? */
static bool
has_stream_columns(const Query *view, const RangeTblFunction *function, List *source_targets)
{
	List *types = NIL;
	ListCell *cell;

	foreach(cell, source_targets)
		types = lappend_oid(types, exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	types = list_concat(types, list_make3_oid(TEXTOID, BOOLOID, TEXTOID));
	foreach(cell, view->targetList)
	{
		const Var *column = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || column->varattno != foreach_current_index(cell) + 1)
			return false;
	}
	return equal(types, function->funccoltypes) &&
		   list_length(view->targetList) == list_length(types);
}

static bool
read_definition(const Query *view, FlakeStream *stream)
{
	const RangeTblFunction *function = flake_stream_call(view);
	const Query *source =
		function != NULL ? (Query *) linitial_node(CommonTableExpr, view->cteList)->ctequery : NULL;
	const RangeTblEntry *entry = source != NULL ? only_entry(source) : NULL;
	const FuncExpr *call;
	ListCell *cell;

	if (entry == NULL || entry->rtekind != RTE_RELATION ||
		!has_stream_columns(view, function, source->targetList))
		return false;
	call = (const FuncExpr *) function->funcexpr;
	stream->source_id = entry->relid;
	stream->token = flake_stream_token(call);
	stream->is_append_only = DatumGetBool(lsecond_node(Const, call->args)->constvalue);
	foreach(cell, source->targetList)
	{
		const Var *column = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || column->varattno <= 0 ||
			rt_fetch(column->varno, source->rtable) != entry)
			return false;
		stream->attributes = lappend_int(stream->attributes, column->varattno);
	}
	return true;
}

bool
flake_find_stream(Oid relation_id, FlakeStream *stream)
{
	Relation view = try_relation_open(relation_id, AccessShareLock);
	bool found;

	if (view == NULL)
		return false;
	*stream = (FlakeStream){relation_id};
	found = view->rd_rel->relkind == RELKIND_VIEW && view->rd_rules != NULL &&
			read_definition(get_view_query(view), stream);
	relation_close(view, NoLock);
	return found;
}

FlakeStream
flake_require_stream(Oid relation_id)
{
	FlakeStream stream;

	if (!flake_find_stream(relation_id, &stream))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a stream", DatumGetCString(DirectFunctionCall1(
													  regclassout, ObjectIdGetDatum(relation_id)))),
				 errhint("The view flake.streams lists the streams.")));
	return stream;
}

FLAKE_SQL_FUNCTION(flake_loader_handler);

Datum
flake_loader_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(GetHeapamTableAmRoutine());
}
