/*
 * Putting pg_attribute.attmissingval back after a rewrite. The rewritten rows all have the column,
 * so it makes no difference to them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "parser/analyze.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/am/past/missing.h"
#include "src/base/array.h"

typedef struct Saved
{
	HeapTuple attribute;
	SubTransactionId subtransaction;
} Saved;

/* They stay to the end of the transaction, since a rollback may undo only their restoring. */
static Saved *saved;
static int64 saved_count;
static int64 saved_capacity;

static post_parse_analyze_hook_type next_post_parse_analyze;

void
flake_save_missing_values(Relation relation)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	for (int i = 0; i < descriptor->natts; i++)
	{
		if (!TupleDescAttr(descriptor, i)->atthasmissing ||
			TupleDescAttr(descriptor, i)->attisdropped)
			continue;
		saved = flake_array_grow(TopTransactionContext, saved, saved_count, &saved_capacity,
								 sizeof(Saved));
		saved[saved_count++] =
			(Saved){SearchSysCacheCopyAttNum(RelationGetRelid(relation), (int16) (i + 1)),
					GetCurrentSubTransactionId()};
	}
	MemoryContextSwitchTo(caller);
}

static void
update_attribute(HeapTuple current, HeapTuple earlier)
{
	Relation attributes = table_open(AttributeRelationId, RowExclusiveLock);
	int columns[] = {Anum_pg_attribute_atthasmissing, Anum_pg_attribute_attmissingval};
	bool nulls[lengthof(columns)] = {0};
	Datum values[] = {BoolGetDatum(true), heap_getattr(earlier, Anum_pg_attribute_attmissingval,
													   RelationGetDescr(attributes), &nulls[1])};
	HeapTuple row = heap_modify_tuple_by_cols(current, RelationGetDescr(attributes),
											  lengthof(columns), columns, values, nulls);

	CatalogTupleUpdate(attributes, &row->t_self, row);
	table_close(attributes, RowExclusiveLock);
	CommandCounterIncrement();
}

void
flake_restore_missing_values(void)
{
	if (saved_count > 0)
		CommandCounterIncrement();
	for (int64 i = 0; i < saved_count; i++)
	{
		Form_pg_attribute earlier = (Form_pg_attribute) GETSTRUCT(saved[i].attribute);
		HeapTuple current = SearchSysCacheCopyAttNum(earlier->attrelid, earlier->attnum);

		if (!HeapTupleIsValid(current))
			continue;
		if (!((Form_pg_attribute) GETSTRUCT(current))->atthasmissing &&
			((Form_pg_attribute) GETSTRUCT(current))->atttypid == earlier->atttypid)
			update_attribute(current, saved[i].attribute);
		heap_freetuple(current);
	}
}

static void
after_analysis(ParseState *parse, Query *query, JumbleState *jumble)
{
	if (saved_count > 0 && IsTransactionState() && !IsInParallelMode())
		flake_restore_missing_values();
	if (next_post_parse_analyze != NULL)
		next_post_parse_analyze(parse, query, jumble);
}

void
flake_missing_abort_subtransaction(SubTransactionId subtransaction)
{
	while (saved_count > 0 && saved[saved_count - 1].subtransaction >= subtransaction)
		saved_count--;
}

void
flake_missing_end_transaction(void)
{
	saved = NULL;
	saved_count = 0;
	saved_capacity = 0;
}

void
flake_missing_init(void)
{
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
}
