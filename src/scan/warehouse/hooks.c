/*
 * A statement takes its place when it first needs one, and the outermost call of the executor or of
 * a command gives it up. So a cursor has none between two fetches, nor a transaction between two
 * statements.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/base/hooks.h"
#include "src/scan/sink/target.h"
#include "src/scan/warehouse/admission.h"
#include "src/scan/warehouse/place.h"
#include "src/scan/warehouse/pools.h"
#include "src/scan/warehouse/warehouse.h"

/* Makes a call of the next hook, and puts back after it what it has changed, even on an error. */
#define RUN_NESTED(needs_place, restrains, call)                                                   \
	do                                                                                             \
	{                                                                                              \
		const FlakeNesting outer = flake_nesting;                                                  \
		volatile bool is_restrained = false;                                                       \
                                                                                                   \
		PG_TRY();                                                                                  \
		{                                                                                          \
			flake_nesting.is_inside |= flake_names_warehouse();                                    \
			if (needs_place)                                                                       \
				flake_warehouse_enter();                                                           \
			is_restrained = (restrains) && !IsParallelWorker() && flake_restrain_postgres();       \
			call;                                                                                  \
		}                                                                                          \
		PG_FINALLY();                                                                              \
		{                                                                                          \
			flake_nesting = outer;                                                                 \
			if (is_restrained)                                                                     \
				flake_restore_parallel_limit();                                                    \
		}                                                                                          \
		PG_END_TRY();                                                                              \
	} while (0)

static FlakeHooks next;

/* Which statements need a place */

static bool
has_method(Oid relation_id, Oid method_id)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relam, ObjectIdGetDatum(relation_id)) == method_id;
}

/* An INSERT or a COPY names no partition. */
static bool
is_or_has_flake_table(Oid relation_id, bool with_partitions)
{
	Oid method_id = get_table_am_oid("flake", true);
	ListCell *cell;

	if (!OidIsValid(method_id) || !OidIsValid(relation_id))
		return false;
	if (!with_partitions)
		return has_method(relation_id, method_id);
	foreach(cell, find_all_inheritors(relation_id, NoLock, NULL))
	{
		if (has_method(lfirst_oid(cell), method_id))
			return true;
	}
	return false;
}

/* The checks of a foreign key come one for each row, and each would queue by itself at commit. */
static bool
plan_needs_place(const PlannedStmt *statement)
{
	ListCell *cell;

	if (!flake_names_warehouse() || flake_nesting.is_using || InNoForceRLSOperation())
		return false;
	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION &&
			is_or_has_flake_table(entry->relid,
								  entry->relkind == RELKIND_PARTITIONED_TABLE && !entry->inh))
			return true;
	}
	return false;
}

static bool
copies_flake_table(const CopyStmt *copy)
{
	Oid relation_id = copy->relation ? RangeVarGetRelid(copy->relation, NoLock, true) : InvalidOid;

	return is_or_has_flake_table(relation_id,
								 get_rel_relkind(relation_id) == RELKIND_PARTITIONED_TABLE);
}

static bool
analyzes(const ExplainStmt *explain)
{
	bool is_on = false;
	ListCell *cell;

	foreach(cell, explain->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, "analyze") == 0)
			is_on = defGetBoolean(lfirst(cell));
	}
	return is_on;
}

/* A table that one of these fills is not in the plan of its query. */
static bool
command_needs_place(const Node *command)
{
	if (!flake_names_warehouse())
		return false;
	switch (nodeTag(command))
	{
		case T_CopyStmt:
			return copies_flake_table((const CopyStmt *) command);
		case T_CreateTableAsStmt:
			return !((const CreateTableAsStmt *) command)->into->skipData &&
				   flake_fills_new_table(command);
		case T_RefreshMatViewStmt:
			return !((const RefreshMatViewStmt *) command)->skipData &&
				   flake_fills_new_table(command);
		case T_ExplainStmt:
			return analyzes((const ExplainStmt *) command) && flake_fills_new_table(command);
		default:
			return false;
	}
}

/* These build or clean indexes. */
static bool
may_launch_workers(const Node *command)
{
	return IsA(command, IndexStmt) || IsA(command, ReindexStmt) || IsA(command, VacuumStmt) ||
		   IsA(command, ClusterStmt) || IsA(command, AlterTableStmt);
}

/* Such a statement is run to its end at once, and may fire triggers after that. */
static bool
changes_rows(const QueryDesc *query)
{
	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE;
}

/* Hooks */

static void
start_executor(QueryDesc *query, int flags)
{
	if (!flake_names_warehouse() || !changes_rows(query) || (flags & EXEC_FLAG_EXPLAIN_ONLY))
		next.start(query, flags);
	else
		RUN_NESTED(plan_needs_place(query->plannedstmt), false, next.start(query, flags));
}

static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count FLAKE_RUN_ONCE_PARAMETER)
{
	const PlannedStmt *statement = query->plannedstmt;

	if (!flake_names_warehouse() && !flake_nesting.is_inside && !statement->parallelModeNeeded)
	{
		next.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT);
		return;
	}
	RUN_NESTED(!ScanDirectionIsNoMovement(direction) && plan_needs_place(statement),
			   statement->parallelModeNeeded,
			   next.run(query, direction, count FLAKE_RUN_ONCE_ARGUMENT));
	if (!changes_rows(query))
		flake_warehouse_leave_if_outermost();
}

static void
finish_executor(QueryDesc *query)
{
	if (!flake_names_warehouse() || !changes_rows(query))
		next.finish(query);
	else
		RUN_NESTED(flake_current_warehouse() != NULL, false, next.finish(query));
	flake_warehouse_leave_if_outermost();
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	const Node *command = statement->utilityStmt;

	RUN_NESTED(command_needs_place(command), may_launch_workers(command),
			   next.utility(statement, text, is_read_only, context, parameters, environment,
							receiver, completion));
	flake_warehouse_leave_if_outermost();
}

/* After an error, the place goes to the next statement only once the workers have ended. */
void
flake_warehouse_on_transaction(XactEvent event)
{
	flake_pools_on_transaction(event);
	flake_warehouse_leave_if_outermost();
}

void
flake_warehouse_hooks_init(void)
{
	flake_pools_init();
	next = flake_install_hooks(
		(FlakeHooks){NULL, start_executor, run_executor, finish_executor, process_utility});
}
