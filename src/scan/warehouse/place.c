/*
 * A process has one place at a time, apart from a runner's own, so it never waits for itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "src/base/define_setting.h"
#include "src/base/settings.h"
#include "src/scan/warehouse/place.h"
#include "src/scan/warehouse/queue.h"
#include "src/scan/warehouse/registry.h"
#include "src/scan/warehouse/warehouse.h"

char *flake_warehouse_setting = "";
FlakeNesting flake_nesting;

static FlakeWarehouse home;	   /* a runner's; otherwise its id is invalid */
static FlakeWarehouse entered; /* likewise, while the statement has none */
static uint64 ticket;		   /* 0 at home */
static FlakeWarehouseUse use;

/* Whether it exists is checked at use: a role's or a function's setting may come before it. */
static bool
check_setting(char **name, void **extra, GucSource source)
{
	if (strlen(*name) < NAMEDATALEN)
		return true;
	GUC_check_errdetail("The name of a warehouse has at most %d bytes.", NAMEDATALEN - 1);
	return false;
}

void
flake_warehouse_setting_init(void)
{
	DefineCustomStringVariable(FLAKE_WAREHOUSE_SETTING,
							   "Sets the warehouse in which statements on flake tables run.",
							   "An empty string means none.", &flake_warehouse_setting, "",
							   PGC_USERSET, GUC_EXPLAIN, check_setting, NULL, NULL);
}

static bool
is_named(const FlakeWarehouse *warehouse)
{
	return OidIsValid(warehouse->id) &&
		   strcmp(NameStr(warehouse->name), flake_warehouse_setting) == 0;
}

static void
leave(void)
{
	flake_leave_seat(ticket);
	ticket = 0;
	entered.id = InvalidOid;
}

void
flake_warehouse_leave_if_outermost(void)
{
	if (!flake_nesting.is_inside)
		leave();
}

void
flake_settle_in(const FlakeWarehouse *warehouse)
{
	home = *warehouse;
}

const FlakeWarehouse *
flake_current_warehouse(void)
{
	return OidIsValid(entered.id) && (flake_nesting.is_using || is_named(&entered)) ? &entered
																					: NULL;
}

static void
move_to_named(void)
{
	FlakeWarehouse warehouse;

	leave();
	if (is_named(&home))
	{
		entered = home;
		return;
	}
	namestrcpy(&use.name, flake_warehouse_setting);
	warehouse = flake_warehouse_get_for_use(flake_warehouse_setting);
	ticket = flake_queue_for(&warehouse, &use.queued);
	entered = warehouse;
}

/* A parallel worker runs in its leader's place. */
void
flake_warehouse_enter(void)
{
	if (!flake_names_warehouse() || IsParallelWorker() || IsBinaryUpgrade)
		return;
	if (flake_current_warehouse() == NULL)
		move_to_named();
	flake_nesting.is_using = flake_nesting.is_inside;
}

int
flake_statement_memory_kb(void)
{
	const FlakeWarehouse *warehouse = flake_current_warehouse();
	FlakeWarehouse named;

	if (warehouse == NULL && is_named(&home))
		warehouse = &home;
	if (warehouse == NULL && flake_names_warehouse() &&
		flake_warehouse_find(flake_warehouse_setting, &named))
		warehouse = &named;
	return warehouse == NULL ? flake_query_memory_kb
							 : Min(flake_query_memory_kb, flake_memory_per_statement_kb(warehouse));
}

bool
flake_warehouse_was_used(void)
{
	return NameStr(use.name)[0] != '\0';
}

FlakeWarehouseUse
flake_warehouse_take_use(void)
{
	FlakeWarehouseUse taken = use;

	use = (FlakeWarehouseUse){0};
	return taken;
}
