/*
 * Each warehouse's anchors are listed apart, so that a long queue in one hides none of another's.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "src/scan/warehouse/deadlock.h"
#include "src/scan/warehouse/detached.h"
#include "src/scan/warehouse/pools.h"
#include "src/scan/warehouse/queue.h"
#include "src/scan/warehouse/registry.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/detached/queueing.h"

const char *
flake_warehouse_argument(FunctionCallInfo fcinfo, int argument)
{
	const char *name = PG_ARGISNULL(argument) ? pstrdup(flake_warehouse_setting)
											  : text_to_cstring(PG_GETARG_TEXT_PP(argument));

	if (name[0] == '\0')
		return NULL;
	flake_check_warehouse_name(name);
	flake_warehouse_get_for_use(name);
	return name;
}

static bool
is_listed(const List *anchors, uint64 statement_id)
{
	ListCell *cell;

	foreach(cell, anchors)
	{
		if (((const FlakeHeld *) lfirst(cell))->statement_id == statement_id)
			return true;
	}
	return false;
}

/* One that a running statement waits for needs a seat wherever it is, to be let in ahead. */
List *
flake_queueing_agenda(TimestampTz now, TimestampTz *next)
{
	List *anchors = flake_held_list_in_warehouses(now, FLAKE_SEATED_STATEMENTS, next);
	ListCell *cell;

	flake_pools_refresh();
	if (anchors == NIL || !flake_registry_has_pools())
		return anchors;
	foreach(cell, flake_awaited_statements(now))
	{
		FlakeHeld *awaited = lfirst(cell);

		if (flake_held_has_warehouse(awaited) && !is_listed(anchors, awaited->statement_id))
			anchors = lappend(anchors, awaited);
	}
	flake_break_deadlocks();
	return anchors;
}

FlakeTurn
flake_queueing_turn(const FlakeHeld *anchor, Oid role, TimestampTz now)
{
	const char *name = NameStr(anchor->warehouse);
	FlakeTurn turn = {.ask_again_at = DT_NOEND};
	FlakeWarehouse warehouse;

	if (!flake_held_has_warehouse(anchor))
	{
		turn.has_come = flake_seat_statement(anchor, NULL);
		return turn;
	}
	if ((turn.failure = flake_warehouse_obstacle(name, role, &turn.error_code)) != NULL)
		return turn;
	warehouse = flake_warehouse_get(name);
	turn.error_code = ERRCODE_PROGRAM_LIMIT_EXCEEDED;
	if ((turn.failure = flake_pool_obstacle(&warehouse)) != NULL)
		return turn;
	if ((turn.has_come = flake_seat_statement(anchor, &warehouse)))
		return turn;
	turn.ask_again_at = TimestampTzPlusMilliseconds(now, flake_deadlock_interval());
	if (warehouse.queue_timeout == FLAKE_NO_QUEUE_TIMEOUT)
		return turn;
	turn.ask_again_at = Min(turn.ask_again_at, anchor->due_at + warehouse.queue_timeout);
	if (turn.ask_again_at <= now)
	{
		turn.failure = flake_queue_timeout_message(&warehouse);
		turn.error_code = ERRCODE_LOCK_NOT_AVAILABLE;
	}
	return turn;
}
