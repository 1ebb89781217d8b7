/*
 * The notes only say why a store was given up. Which files are at stake comes from PostgreSQL's own
 * list, so a clone keeps its pages even if no hook saw their table go.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/options.h"
#include "src/am/past/alarm.h"
#include "src/am/past/holder.h"
#include "src/am/past/retention.h"
#include "src/am/past/succession.h"
#include "src/am/past/travel.h"
#include "src/am/publish.h"
#include "src/am/table.h"
#include "src/base/settings.h"
#include "src/catalog/cache.h"
#include "src/catalog/offsets.h"
#include "src/catalog/records.h"
#include "src/catalog/stores.h"

/* Bits, since a transaction may do several of these to one table. */
typedef enum Deed
{
	DEED_EMPTIED = 1,
	DEED_COPIED = 2,
	DEED_CREATED = 4,
	DEED_CLONED = 8
} Deed;

typedef struct Note
{
	Oid relation_id;
	SubTransactionId subtransaction;
	int deeds;
	uint64 statement_id;
	int64 dropped_id;
} Note;

typedef struct DoomedFile
{
	uint64 store_id;
	int64 age; /* SET TABLESPACE leaves copies, of which the newest has the most */
	RelFileLocator file;
} DoomedFile;

static Note *notes;
static int64 note_count;
static int64 note_capacity;

static Oid copying_into;

/* From pre-commit on. */
static DoomedFile *doomed;
static int64 doomed_count;
static List *carried_on;

static void
add_note(Note note)
{
	note.subtransaction = GetCurrentSubTransactionId();
	notes =
		flake_array_grow(TopTransactionContext, notes, note_count, &note_capacity, sizeof(Note));
	notes[note_count++] = note;
}

/*
 * ON COMMIT DROP and ON COMMIT DELETE ROWS act after the pre-commit callbacks. The former cascades,
 * and it is then too late to keep a permanent table's file for its clones.
 */
static void
note_loss(Relation had_file, Note note)
{
	if (flake_is_published() && RelationIsPermanent(had_file))
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot drop or empty flake table \"%s\" while committing",
							   RelationGetRelationName(had_file)),
						errhint("If it depends on a temporary table with ON COMMIT DROP, drop "
								"that one before the commit.")));
	if (flake_is_published())
	{
		flake_record_store(note.relation_id, 0, true);
		return;
	}
	flake_note_loose_file(had_file);
	add_note(note);
}

void
flake_note_creation(Oid relation_id)
{
	if (!flake_is_published())
		add_note((Note){relation_id, .deeds = DEED_CREATED});
}

void
flake_note_cloning(Oid relation_id)
{
	add_note((Note){relation_id, .deeds = DEED_CLONED});
}

void
flake_note_emptying(Relation relation, uint64 statement_id)
{
	note_loss(relation, (Note){RelationGetRelid(relation), .deeds = DEED_EMPTIED,
							   .statement_id = statement_id});
}

void
flake_note_copying(Relation transient)
{
	copying_into = RelationGetRelid(transient);
}

void
flake_cut_history(Oid relation_id)
{
	FlakeHistory history = flake_current_history(relation_id);

	if (flake_history_is_readable(&history))
		flake_remove_era(relation_id, history.eras[0].stamp);
	CommandCounterIncrement();
	add_note((Note){relation_id});
}

/* Who never asked for a history gets the messages that a heap table gives, and no more. */
static bool
history_is_wanted(Snapshot snapshot, Oid relation_id)
{
	int64 option = flake_table_options(relation_id).retention;

	if (flake_streams_of_table(snapshot, relation_id) != NIL)
		return true;
	if (option != FLAKE_DEFAULT_RETENTION)
		return option > 0;
	return flake_retention > 0 && (flake_retention != USECS_PER_DAY || flake_has_travelled());
}

static void
cut_with_notice(Relation table)
{
	Oid relation_id = RelationGetRelid(table);
	FlakeHistory history = flake_current_history(relation_id);
	Snapshot snapshot = flake_own_snapshot();
	bool had_rows =
		history.count > 1 || flake_home_of_relation(snapshot, relation_id).store_id != 0;

	if (had_rows && flake_history_is_readable(&history))
		ereport(
			history_is_wanted(snapshot, relation_id) ? NOTICE : LOG,
			(errmsg("rewriting table \"%s\" ends its history", RelationGetRelationName(table))));
	UnregisterSnapshot(snapshot);
	flake_cut_history(relation_id);
}

/* ALTER TABLE may have changed a column's type, with which the old rows cannot be read. */
static void
note_replaced_file(Relation table, Relation transient)
{
	Note note = {RelationGetRelid(table)};

	if (flake_is_table(transient) && copying_into == RelationGetRelid(transient))
		note.deeds = DEED_COPIED;
	else if (flake_is_table(transient) && flake_is_table(table) &&
			 table->rd_rel->relkind == RELKIND_MATVIEW)
		note.deeds = DEED_EMPTIED;
	else if (flake_is_table(transient) || flake_is_table(table))
		cut_with_notice(table);
	copying_into = InvalidOid;
	if (flake_is_table(transient))
		note_loss(transient, note);
}

/* REFRESH CONCURRENTLY only compares the view with a temporary transient, and swaps no file. */
void
flake_note_rewrite(Relation transient)
{
	Relation table = relation_open(transient->rd_rel->relrewrite, NoLock);

	if (RelationUsesLocalBuffers(transient) == RelationUsesLocalBuffers(table))
		note_replaced_file(table, transient);
	relation_close(table, NoLock);
}

void
flake_note_drop(Relation relation)
{
	if (!flake_is_holder(relation))
		note_loss(relation, (Note){RelationGetRelid(relation)});
}

void
flake_keep_dropped(Oid relation_id, int64 dropped_id)
{
	add_note((Note){relation_id, .dropped_id = dropped_id});
}

static int
compare_files(const void *left, const void *right)
{
	const DoomedFile *a = left;
	const DoomedFile *b = right;

	return a->store_id != b->store_id ? flake_compare_ids(&a->store_id, &b->store_id)
									  : flake_compare_ids(&a->age, &b->age);
}

static void
list_doomed_files(void)
{
	RelFileLocator *files;
	int count = smgrGetPendingDeletes(true, &files);

	doomed = MemoryContextAlloc(TopTransactionContext, count * sizeof(DoomedFile));
	for (int i = 0; i < count; i++)
	{
		uint64 store_id = flake_store_id_of_file(smgropen(files[i], INVALID_PROC_NUMBER));

		CHECK_FOR_INTERRUPTS();
		if (store_id != 0)
			doomed[doomed_count++] = (DoomedFile){store_id, i, files[i]};
	}
	qsort(doomed, doomed_count, sizeof(DoomedFile), compare_files);
}

bool
flake_succession_is_due(void)
{
	RelFileLocator *files;

	/* pg_upgrade is still creating the catalog, and will bring the old one's rows. */
	if (IsBinaryUpgrade)
		return false;
	return note_count > 0 || smgrGetPendingDeletes(true, &files) > 0;
}

/* NULL if it is dropped or no longer a flake table. */
static Relation
open_table(Oid relation_id)
{
	Relation relation = try_relation_open(relation_id, NoLock);

	if (relation == NULL || flake_is_table(relation))
		return relation;
	relation_close(relation, NoLock);
	return NULL;
}

static uint64
store_of(Relation relation)
{
	return relation != NULL ? flake_store_id_of_file(RelationGetSmgr(relation)) : 0;
}

static void
note_unseen_losses(void)
{
	Snapshot snapshot = flake_own_snapshot();

	for (int64 i = 0; i < doomed_count; i++)
	{
		FlakeHome home = flake_home_of_store(snapshot, doomed[i].store_id);
		Relation relation = home.store_id != 0 ? open_table(home.relation_id) : NULL;

		if (home.store_id != store_of(relation) && home.is_held)
			flake_forget_home(home.store_id);
		else if (home.store_id != store_of(relation))
			add_note((Note){home.relation_id});
		if (relation != NULL)
			relation_close(relation, NoLock);
	}
	UnregisterSnapshot(snapshot);
}

/* The store with the table's committed rows, which it no longer has; or 0. */
static uint64
take_last_store(Oid relation_id, const FlakeHistory *history)
{
	const FlakeEra *last = &history->eras[history->count - 1];
	Snapshot snapshot;
	uint64 store_id;

	if (last->ending == FLAKE_ENDING_DROP)
	{
		flake_remove_era(relation_id, last->stamp);
		return last->store_id;
	}
	snapshot = flake_own_snapshot();
	store_id = flake_home_of_relation(snapshot, relation_id).store_id;
	UnregisterSnapshot(snapshot);
	flake_forget_home(store_id);
	flake_cache_forget(store_id);
	return store_id;
}

/* The commit row lets the statements be found. */
static void
record_emptying(FlakeEra era, const Note *first, const Note *end)
{
	FlakeCommit commit = {era.store_id, era.xid, era.stamp, FLAKE_COMMIT_EMPTIES,
						  .statement_ids = palloc((end - first) * sizeof(uint64))};

	for (const Note *note = first; note < end; note++)
		if (note->statement_id != 0)
			commit.statement_ids[commit.statement_count++] = note->statement_id;
	flake_record_commit(&commit);
}

/* 0 if the history does not go on. */
static FlakeEnding
ending_of(Relation relation, const FlakeHistory *history, Note all)
{
	if (!flake_history_is_readable(history))
		return 0;
	if (relation == NULL)
		return all.dropped_id != 0 ? FLAKE_ENDING_DROP : 0;
	if (!flake_keeps_any(flake_table_keep(relation)))
		return 0;
	if (all.deeds & DEED_EMPTIED)
		return FLAKE_ENDING_EMPTY;
	if (all.deeds & DEED_COPIED || history->eras[history->count - 1].ending == FLAKE_ENDING_DROP)
		return FLAKE_ENDING_REWRITE;
	return 0;
}

static void
begin_anew(Note all, Relation relation, FlakeEra era)
{
	Oid relation_id = all.relation_id;

	flake_forget_history(relation_id);

	/* A purge replaces no store, and does not keep a first writer from making one meanwhile. */
	if (relation == NULL || CheckRelationLockedByMe(relation, AccessExclusiveLock, false))
		flake_record_store(relation_id, store_of(relation),
						   relation != NULL && RelationUsesLocalBuffers(relation));
	if (relation == NULL || !RelationIsPermanent(relation))
		return;
	era.ending = all.deeds & DEED_CREATED ? FLAKE_ENDING_BIRTH : FLAKE_ENDING_CUT;
	if (all.deeds == (DEED_CREATED | DEED_CLONED))
		era.xid = FrozenTransactionId;
	flake_record_era(relation_id, era);
}

/* For the notes on one relation. */
static void
end_era(const Note *first, const Note *end, TimestampTz stamp)
{
	Note all = {first->relation_id};
	Relation relation = open_table(all.relation_id);
	FlakeHistory history = flake_current_history(all.relation_id);
	FlakeEra era = {stamp, U64FromFullTransactionId(GetTopFullTransactionId())};

	for (const Note *note = first; note < end; note++)
	{
		all.deeds |= note->deeds;
		all.dropped_id = Max(all.dropped_id, note->dropped_id);
	}
	era.ending = ending_of(relation, &history, all);
	if (era.ending == 0)
		begin_anew(all, relation, era);
	else
	{
		era.store_id = take_last_store(all.relation_id, &history);

		/* Expiry would remove the present rows. */
		if (era.store_id != 0 && era.store_id == store_of(relation))
			elog(ERROR, "relation %u still has the store that it gave up", all.relation_id);
		flake_record_era(all.relation_id, era);
		flake_alarm_set_at_commit(relation != NULL ? stamp + flake_table_retention(relation)
												   : stamp);
	}
	if (era.ending == FLAKE_ENDING_DROP)
		flake_move_history(all.relation_id, flake_dropped_history(all.dropped_id));
	if (era.ending == FLAKE_ENDING_EMPTY && era.store_id != 0)
		record_emptying(era, first, end);
	if (era.ending == FLAKE_ENDING_REWRITE ||
		(all.deeds == DEED_COPIED && flake_history_is_readable(&history)))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		carried_on = lappend_oid(carried_on, all.relation_id);
		MemoryContextSwitchTo(caller);
	}
	if (relation != NULL)
		relation_close(relation, NoLock);
}

static int
compare_notes(const void *left, const void *right)
{
	const Note *a = left;
	const Note *b = right;

	return a->relation_id != b->relation_id ? (a->relation_id > b->relation_id ? 1 : -1)
											: flake_compare_ids(&a->statement_id, &b->statement_id);
}

/* Resets the current memory context. */
void
flake_publish_eras(TimestampTz stamp)
{
	list_doomed_files();
	note_unseen_losses();
	if (note_count > 0)
		qsort(notes, note_count, sizeof(Note), compare_notes);
	for (int64 first = 0, end = 0; first < note_count; first = end)
	{
		while (end < note_count && notes[end].relation_id == notes[first].relation_id)
			end++;
		end_era(notes + first, notes + end, stamp);
		MemoryContextReset(CurrentMemoryContext);
	}
	flake_forget_loose_files();
}

bool
flake_rows_carry_on(Oid relation_id)
{
	return list_member_oid(carried_on, relation_id);
}

static bool
needs_holder(uint64 store_id)
{
	Snapshot snapshot = flake_own_snapshot();
	bool has_home = flake_home_of_store(snapshot, store_id).store_id != 0;

	UnregisterSnapshot(snapshot);
	return !has_home && flake_home_is_used(store_id);
}

void
flake_publish_holders(void)
{
	uint64 *left;
	int64 left_count = flake_left_homes(&left);
	int allowance = flake_droppable_holders();

	/* A clone may have been the last user of a table's pages, or have left with another at once. */
	bool is_done = !flake_any_guest_left();

	if (doomed_count + left_count == 0 || !OidIsValid(flake_extension_schema()))
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetCatalogSnapshot(RelationRelationId));
	for (int64 i = 0; i < doomed_count; i++)
		if ((i == 0 || doomed[i].store_id != doomed[i - 1].store_id) &&
			needs_holder(doomed[i].store_id))
			flake_hold_file(doomed[i].store_id, doomed[i].file);
	for (int64 i = 0; i < left_count; i++)
		is_done &= flake_drop_holder_if_unused(left[i], &allowance);
	if (!is_done)
		flake_alarm_set_at_commit(GetCurrentTimestamp());
	PopActiveSnapshot();
}

void
flake_succession_abort_subtransaction(SubTransactionId subtransaction)
{
	while (note_count > 0 && notes[note_count - 1].subtransaction >= subtransaction)
		note_count--;
}

void
flake_succession_end_transaction(void)
{
	notes = NULL;
	note_count = 0;
	note_capacity = 0;
	doomed = NULL;
	doomed_count = 0;
	carried_on = NIL;
}
