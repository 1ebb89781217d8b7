/*
 * A partitioned table is kept as one, with those of its partitions that have a history.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/am/past/retention.h"
#include "src/am/past/succession.h"
#include "src/am/pending.h"
#include "src/am/table.h"
#include "src/anchor/counter.h"
#include "src/history/clone/renames.h"
#include "src/history/clone/rows.h"
#include "src/history/clone/step.h"
#include "src/history/undrop/dropped.h"
#include "src/history/undrop/keep.h"
#include "src/store/home.h"

typedef struct Table
{
	Oid id;
	struct Table *root; /* itself, unless it is dropped as a partition */
	bool can_return;
	FlakeDropped row;

	/* Only of a root. */
	int64 retention; /* the longest among its partitions, or 0 if none can return */
	StringInfoData definition;
} Table;

typedef struct Tables
{
	Table *items;
	int count;
	TimestampTz now;
} Tables;

static int64
retention_of(Relation relation)
{
	return flake_is_table(relation) ? flake_table_retention(relation) : 0;
}

bool
flake_any_is_flake_table(List *table_ids)
{
	bool found = false;

	for (int i = 0; !found && i < list_length(table_ids); i++)
	{
		Relation relation = relation_open(list_nth_oid(table_ids, i), NoLock);

		found = flake_is_table(relation);
		relation_close(relation, NoLock);
	}
	return found;
}

static Table *
find_table(const Tables *tables, Oid id)
{
	return bsearch(&id, tables->items, tables->count, sizeof(Table), oid_cmp);
}

static Table *
find_root(const Tables *tables, Table *table)
{
	ListCell *cell;

	foreach(cell, get_rel_relispartition(table->id) ? get_partition_ancestors(table->id) : NIL)
		if (find_table(tables, lfirst_oid(cell)) != NULL)
			table = find_table(tables, lfirst_oid(cell));
	return table;
}

/* Its committed rows are kept, and not what this transaction has made of them. False if it is
 * new, has been rewritten, or has lost its first page. */
static bool
examine_store(Table *table, Relation relation)
{
	FlakeHistory history = flake_current_history(table->id);
	uint64 store_id = flake_store_id_of_file(RelationGetSmgr(relation));
	const FlakePending *pending = flake_pending_find(store_id);
	Snapshot snapshot = flake_own_snapshot();

	table->row.was_changed = store_id != flake_home_of_relation(snapshot, table->id).store_id ||
							 (pending != NULL && pending->span_count > 0);
	UnregisterSnapshot(snapshot);
	table->row.columns = flake_save_columns(relation);
	return flake_history_is_readable(&history) &&
		   (store_id != 0 || RelationGetNumberOfBlocks(relation) == 0);
}

static void
examine_table(const Tables *tables, Table *table)
{
	Relation relation = relation_open(table->id, NoLock);
	FlakeName name = flake_name_of_relation(table->id);
	int64 retention = retention_of(relation);

	table->root = find_root(tables, table);
	table->row = (FlakeDropped){.member_id = (int64) flake_next_id(),
								.relation_id = table->id,
								.schema_name = name.schema,
								.table_name = name.name,
								.owner = relation->rd_rel->relowner,
								.dropped_at = tables->now,
								.xid = U64FromFullTransactionId(GetTopFullTransactionId())};
	if (relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		table->can_return = true;
	else if (retention > 0 && examine_store(table, relation))
	{
		table->can_return = true;
		table->root->retention = Max(table->root->retention, retention);
	}
	relation_close(relation, NoLock);
}

static void
add_step(StringInfo definition, const char *json)
{
	if (definition->data == NULL)
		initStringInfo(definition);
	appendStringInfo(definition, "%s%s", definition->len > 0 ? "," : "", json);
}

static void
add_lost_partition(Table *table)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoString(&json, "{\"kind\": \"note\", \"rank\": 0, \"object\": ");
	escape_json(&json,
				psprintf("partition %s", flake_quote_name(flake_name_of_relation(table->id))));
	appendStringInfoString(&json, ", \"tail\": \"it had no history when it was dropped\"}");
	add_step(&table->root->definition, json.data);
}

static void *
finish_definition(const StringInfoData *definition)
{
	char *json = psprintf("[%s]", definition->data != NULL ? definition->data : "");

	return DatumGetPointer(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)));
}

static void
describe_tables(Tables *tables)
{
	List *kept = NIL;
	ListCell *cell;

	for (Table *table = tables->items; table < tables->items + tables->count; table++)
	{
		table->can_return &= table->root->retention > 0;
		if (table->can_return)
			kept = lappend_oid(kept, table->id);
		else if (table->root->retention > 0)
			add_lost_partition(table);
	}
	foreach(cell, kept != NIL ? flake_describe_dropped(kept, InvalidOid) : NIL)
	{
		const FlakeStep *step = lfirst(cell);

		add_step(&find_table(tables, step->relation_id)->root->definition, step->json);
	}
}

/* It is kept for as long as the last of its tables. */
static void
keep_schema(Tables *tables, Oid schema_id)
{
	FlakeDropped row = {0};
	StringInfoData definition = {0};
	int64 id = (int64) flake_next_id();
	int64 retention = 0;
	ListCell *cell;

	for (Table *table = tables->items; table < tables->items + tables->count; table++)
	{
		if (table->retention == 0 || get_rel_namespace(table->id) != schema_id)
			continue;
		table->row.dropped_schema_id = id;
		retention = Max(retention, table->retention);
		row = table->row;
	}
	if (retention == 0)
		return;
	foreach(cell, flake_describe_dropped(NIL, schema_id))
		add_step(&definition, ((const FlakeStep *) lfirst(cell))->json);
	flake_record_dropped(
		&(FlakeDropped){id, id, .schema_name = row.schema_name, .table_name = "",
						.owner = GetSysCacheOid1(NAMESPACEOID, Anum_pg_namespace_nspowner,
												 ObjectIdGetDatum(schema_id)),
						.dropped_at = tables->now, .expires_at = tables->now + retention,
						.xid = row.xid, .definition = finish_definition(&definition)});
}

static void
keep_table(Table *table)
{
	table->row.id = table->root->row.member_id;
	table->row.expires_at = table->row.dropped_at + table->root->retention;
	if (table == table->root)
		table->row.definition = finish_definition(&table->definition);
	flake_record_dropped(&table->row);
	if (table->row.columns != NULL)
		flake_keep_dropped(table->id, table->row.member_id);
}

void
flake_keep_tables(List *table_ids, List *schema_ids)
{
	Tables tables = {palloc0(list_length(table_ids) * sizeof(Table)), list_length(table_ids),
					 GetCurrentTimestamp()};
	int level = flake_use_definition_settings();
	ListCell *cell;

	for (int i = 0; i < tables.count; i++)
		tables.items[i].id = list_nth_oid(table_ids, i);
	for (int i = 0; i < tables.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		examine_table(&tables, &tables.items[i]);
	}
	describe_tables(&tables);
	foreach(cell, schema_ids)
		keep_schema(&tables, lfirst_oid(cell));
	for (int i = 0; i < tables.count; i++)
		if (tables.items[i].can_return)
			keep_table(&tables.items[i]);
	AtEOXact_GUC(false, level);
}
