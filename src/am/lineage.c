/*
 * The lineage of single rows, and of those that an UPDATE takes to another partition of a table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "access/genam.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/am/lineage.h"
#include "src/am/lookup.h"
#include "src/am/write.h"

/* One command in one subtransaction. */
typedef struct Mover
{
	uint64 xid;
	SubTransactionId subtransaction;
	CommandId command;
} Mover;

static struct
{
	Mover mover;
	Oid source_id;
	Oid root_id;
	bool always_arrives; /* in the table with that root */
	bool is_under_way;
	uint64 lineage;
} departure;

static bool
inline_lineage(Relation relation, uint64 number, FlakeString bytes, uint64 *lineage)
{
	FlakeIdentity identity = {.partition_id = number,
							  .table_name = RelationGetRelationName(relation)};
	FlakeInlineCursor cursor = flake_inline_cursor(&identity, bytes.data, bytes.length);
	NullableDatum datum;

	if (!flake_inline_datum(&cursor, FLAKE_LINEAGE_COLUMN, &FLAKE_LINEAGE_TYPE, NULL, &datum))
		return false;
	*lineage = DatumGetUInt64(datum.value);
	return !datum.isnull;
}

static bool
own_lineage(Relation relation, const FlakeRow *row, uint64 *lineage)
{
	const FlakePartition *partition = row->partition;

	if (row->builder != NULL)
		return flake_builder_lineage(row->builder, row->position, lineage);
	if (partition == NULL)
		return inline_lineage(relation, row->number, row->inlined, lineage);
	if (partition->inlined != NULL)
		return inline_lineage(relation, row->number,
							  flake_inline_image_row(partition->inlined, row->position), lineage);
	return flake_summary_has_lineage(partition->summary) &&
		   flake_lookup_lineage(relation, partition->ref, row->position, lineage);
}

bool
flake_row_lineage(Relation relation, const FlakeRow *row, uint64 *lineage)
{
	uint64 home_id =
		row->partition != NULL ? row->partition->ref.store_id : flake_store_id(relation);

	if (own_lineage(relation, row, lineage))
		return true;
	*lineage = flake_implied_lineage(home_id, row->number);
	return false;
}

void
flake_write_row_with_lineage(Relation relation, TupleTableSlot *slot, CommandId command,
							 bool frozen, uint64 lineage)
{
	flake_write_append_with_lineage(flake_write_begin(relation, command, CMD_INSERT, 1), relation,
									slot, frozen, lineage);
}

static bool
may_skip_inserts(Oid relation_id)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	bool found = false;
	SysScanDesc scan;
	ScanKeyData key;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation_id));
	scan = systable_beginscan(triggers, TriggerRelidNameIndexId, true, NULL, 1, &key);
	while (!found && HeapTupleIsValid(row = systable_getnext(scan)))
		found = TRIGGER_TYPE_MATCHES(((Form_pg_trigger) GETSTRUCT(row))->tgtype, TRIGGER_TYPE_ROW,
									 TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_INSERT);
	systable_endscan(scan);
	table_close(triggers, AccessShareLock);
	return found;
}

/* Looks at the catalog only, so that partitions which get no row are neither opened nor locked. */
static bool
passes_on_all_rows(Oid relation_id, Oid method_id)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation_id));
	Form_pg_class class;
	bool result;

	if (!HeapTupleIsValid(row))
		return true;
	class = (Form_pg_class) GETSTRUCT(row);
	result =
		class->relkind == RELKIND_PARTITIONED_TABLE ||
		(class->relam == method_id && !(class->relhastriggers && may_skip_inserts(relation_id)));
	ReleaseSysCache(row);
	return result;
}

/*
 * If a row could leave without arriving, or arrive without having left, the command's next
 * insertion might be another row's. That takes a trigger, or a partition of another kind.
 */
static bool
always_arrives(Oid root_id, Oid method_id)
{
	List *tables = find_all_inheritors(root_id, NoLock, NULL);
	bool result = true;

	for (int i = 0; i < list_length(tables) && result; i++)
		result = passes_on_all_rows(list_nth_oid(tables, i), method_id);
	list_free(tables);
	return result;
}

static Oid
root_of(Relation relation)
{
	List *ancestors = get_partition_ancestors(RelationGetRelid(relation));
	Oid root_id = ancestors != NIL ? llast_oid(ancestors) : InvalidOid;

	list_free(ancestors);
	return root_id;
}

static bool
is_same_mover(CommandId command)
{
	return departure.mover.command == command && departure.mover.xid == flake_own_xid() &&
		   departure.mover.subtransaction == GetCurrentSubTransactionId();
}

void
flake_note_departure(Relation relation, CommandId command, uint64 lineage)
{
	bool is_known = is_same_mover(command);

	if (!is_known || departure.source_id != RelationGetRelid(relation))
	{
		Oid root_id = root_of(relation);

		if (!is_known || departure.root_id != root_id)
			departure.always_arrives =
				OidIsValid(root_id) && always_arrives(root_id, relation->rd_rel->relam);
		departure.mover = (Mover){flake_own_xid(), GetCurrentSubTransactionId(), command};
		departure.source_id = RelationGetRelid(relation);
		departure.root_id = root_id;
	}
	departure.is_under_way = departure.always_arrives;
	departure.lineage = lineage;
}

/* What a function inserts in between belongs to a later command. */
bool
flake_take_arrival(Relation relation, CommandId command, uint64 *lineage)
{
	if (!departure.is_under_way || !relation->rd_rel->relispartition || !is_same_mover(command))
		return false;
	departure.is_under_way = false;
	*lineage = departure.lineage;
	return true;
}
