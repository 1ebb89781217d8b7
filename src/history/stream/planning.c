/*
 * Before planning, each stream's call of flake.stream_rows() is bound to the view that it came from
 * and to the columns that the statement asks of that view.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/array.h"

#include "src/base/compat.h"
#include "src/history/stream/build.h"
#include "src/history/stream/inlining.h"
#include "src/history/stream/status.h"
#include "src/history/stream/streams.h"
#include "src/history/stream/usage.h"

/*
 * A plan lists its streams among the items that it depends on, which survive caching. No system
 * cache has this id, so they invalidate nothing.
 */
#define STREAM_ITEM (-0x666C)

static planner_hook_type next_planner;

/* A stream in a query. */
typedef struct Use
{
	FlakeStream stream;
	RangeTblFunction *function;
	Bitmapset *columns; /* their positions, from 0 */
	bool is_only_read;
} Use;

/* A walk over a statement. */
typedef struct Binding
{
	const FlakeQueryLevel *level;
	List **items;
} Binding;

static bool
find_use(const Query *query, RangeTblEntry *entry, Use *use)
{
	const FlakeTableAccess *access;

	use->function = entry->subquery != NULL ? flake_stream_call(entry->subquery) : NULL;
	access = use->function != NULL ? flake_view_access(query, entry) : NULL;
	if (access == NULL || !OidIsValid(access->relid) ||
		!flake_find_stream(access->relid, &use->stream))
		return false;
	use->columns = NULL;
	use->is_only_read = access->requiredPerms == ACL_SELECT;
	for (int i = 0; i < use->function->funccolcount; i++)
		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, access->selectedCols) ||
			bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, access->selectedCols))
			use->columns = bms_add_member(use->columns, i);
	return true;
}

static FuncExpr *
bound_call(const Use *use, bool only_if_deletes)
{
	Datum *positions = palloc(bms_num_members(use->columns) * sizeof(Datum));
	int count = 0;
	int position = -1;
	ArrayType *columns;

	while ((position = bms_next_member(use->columns, position)) >= 0)
		positions[count++] = Int16GetDatum((int16) position);
	columns = construct_array(positions, count, INT2OID, sizeof(int16), true, TYPALIGN_SHORT);
	return flake_internal_call("read_stream",
							   list_make3(makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
													ObjectIdGetDatum(use->stream.id), false, true),
										  makeConst(INT2ARRAYOID, -1, InvalidOid, -1,
													PointerGetDatum(columns), false, false),
										  makeBoolConst(only_if_deletes, false)));
}

static PlanInvalItem *
stream_item(Oid stream_id)
{
	PlanInvalItem *item = makeNode(PlanInvalItem);

	item->cacheId = STREAM_ITEM;
	item->hashValue = stream_id;
	return item;
}

/*
 * Privileges leave out the columns that a rule or a trigger on the stream takes. And they may name
 * the row's id, which scans cannot give, although nothing uses it.
 */
static void
correct_columns(Use *use, const FlakeQueryLevel *level, int range_index)
{
	int id = use->function->funccolcount - 1;

	for (int position = 0; !use->is_only_read && position <= id; position++)
		if (flake_column_is_used(level, range_index, (AttrNumber) (position + 1)))
			use->columns = bms_add_member(use->columns, position);
	if (bms_is_member(id, use->columns) &&
		!flake_column_is_used(level, range_index, (AttrNumber) (id + 1)))
		use->columns = bms_del_member(use->columns, id);
}

static void
bind_entry(const Binding *binding, int range_index)
{
	const Query *query = binding->level->query;
	RangeTblEntry *entry = rt_fetch(range_index, query->rtable);
	Query *view = entry->subquery;
	Query *inlined;
	ListCell *call;
	Use use;

	if (!find_use(query, entry, &use))
		return;
	*binding->items = lappend(*binding->items, stream_item(use.stream.id));
	correct_columns(&use, binding->level, range_index);
	view->cteList = NIL;
	inlined = flake_inlined_stream(&use.stream, use.columns);
	use.function->funcexpr = (Node *) bound_call(&use, inlined != NULL);
	if (inlined == NULL)
		return;
	call = list_nth_cell(view->rtable,
						 linitial_node(RangeTblRef, view->jointree->fromlist)->rtindex - 1);
	if (!use.stream.is_append_only)
		inlined = flake_inlined_with_rest(inlined, lfirst(call));
	lfirst(call) = flake_subquery_entry(inlined, lfirst_node(RangeTblEntry, call)->eref);
}

/* Every statement comes here, so expressions are searched only if they have subqueries. */
static bool
bind_streams(Node *node, Binding *outer)
{
	Query *query = (Query *) node;
	FlakeQueryLevel level = {query, outer->level};
	Binding binding = {&level, outer->items};
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, bind_streams, outer);
	check_stack_depth();
	for (int index = 1; index <= list_length(query->rtable); index++)
		bind_entry(&binding, index);
	if (query->hasSubLinks)
		return query_tree_walker(query, bind_streams, &binding, 0);
	foreach(cell, query->rtable)
		bind_streams((Node *) lfirst_node(RangeTblEntry, cell)->subquery, &binding);
	return bind_streams((Node *) query->cteList, &binding);
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	List *items = NIL;
	PlannedStmt *plan;

	bind_streams((Node *) query, &(Binding){NULL, &items});
	plan = (next_planner != NULL ? next_planner : standard_planner)(query, text, cursor_options,
																	parameters);

	/* The policies of an inlined source are those of the current role. */
	plan->dependsOnRole |= items != NIL;
	plan->invalItems = list_concat(plan->invalItems, items);
	return plan;
}

List *
flake_planned_streams(const PlannedStmt *plan)
{
	List *streams = NIL;
	ListCell *cell;

	foreach(cell, plan->invalItems)
		if (lfirst_node(PlanInvalItem, cell)->cacheId == STREAM_ITEM)
			streams = list_append_unique_oid(streams, lfirst_node(PlanInvalItem, cell)->hashValue);

	/* The planner may have brought in others, with the body of an SQL function. */
	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		FlakeStream stream;

		if (entry->relkind == RELKIND_VIEW && flake_find_stream(entry->relid, &stream))
			streams = list_append_unique_oid(streams, stream.id);
	}
	list_sort(streams, list_oid_cmp);
	return streams;
}

/* For a stream in an inlined SQL function. NULL if two copies of one stream leave it in doubt. */
static FuncExpr *
bind_late(const SupportRequestSimplify *request)
{
	const PlannerInfo *parent = request->root != NULL ? request->root->parent_root : NULL;
	Use found = {0};
	ListCell *cell;

	foreach(cell, parent != NULL ? parent->parse->rtable : NIL)
	{
		Use use;

		if (!find_use(parent->parse, lfirst(cell), &use) ||
			use.stream.token != flake_stream_token(request->fcall))
			continue;
		if (found.function != NULL && found.stream.id != use.stream.id)
			return NULL;
		use.columns = bms_union(use.columns, found.columns);
		found = use;
	}
	return found.function != NULL ? bound_call(&found, false) : NULL;
}

static SupportRequestRows *
estimate_rows(SupportRequestRows *request)
{
	List *arguments = castNode(FuncExpr, request->node)->args;
	const Const *argument = linitial(arguments);
	FlakeStream stream;
	FlakeStreamStatus status;

	if (exprType((const Node *) argument) != REGCLASSOID)
		return NULL;
	flake_require_internal_call(request->node);
	if (!flake_find_stream(DatumGetObjectId(argument->constvalue), &stream))
		return NULL;
	status = flake_current_stream_status(&stream, PG_UINT64_MAX);

	/* Beside an inlined query, that has been credited with the inserted rows. */
	request->rows =
		(double) (DatumGetBool(lthird_node(Const, arguments)->constvalue) ? status.deleted_rows
																		  : status.rows);
	return request;
}

FLAKE_SQL_FUNCTION(flake_stream_support);

Datum
flake_stream_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestRows))
		PG_RETURN_POINTER(estimate_rows((SupportRequestRows *) request));
	if (IsA(request, SupportRequestSimplify) &&
		list_length(((SupportRequestSimplify *) request)->fcall->args) == 2)
		PG_RETURN_POINTER(bind_late((SupportRequestSimplify *) request));
	PG_RETURN_POINTER(NULL);
}

void
flake_stream_planning_init(void)
{
	next_planner = planner_hook;
	planner_hook = plan_statement;
}
