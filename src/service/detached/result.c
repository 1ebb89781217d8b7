/*
 * Receiving and storing a result. Its chunks wait in memory and in a temporary file until the query
 * has ended, because a write would keep it from using workers.
 */
#include "postgres.h"

#include <sys/statvfs.h>

#include "catalog/pg_type_d.h"
#include "common/relpath.h"
#include "executor/tuptable.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/service/detached/result.h"
#include "src/service/detached/result_table.h"
#include "src/store/crypt/notes.h"
#include "src/store/crypt/spill.h"
#include "src/store/overflow/overflow.h"
#include "src/store/overflow/temp_file.h"

#define CHUNK_BYTES (256 * 1024)

/* Its rows, their WAL, and as much to spare. */
#define SPACE_FACTOR 3

/* A result's time counts from its statement's end, which comes after the upload. */
#define STAGED_HOURS (FLAKE_RESULT_HOURS + 2)

typedef struct Receiver
{
	DestReceiver base;
	MemoryContext context;
	MemoryContext row_context;
	TupleDesc row_type;
	FmgrInfo to_jsonb;
	StringInfoData chunk;
	uint64 bytes; /* of the chunks that have ended */
	List *first_chunks;
	FlakeTempFile *file; /* with the others, or NULL */
	uint64 spill_id;
	uint64 file_offset; /* of the next to be stored */
} Receiver;

static bool
is_name_taken(TupleDesc descriptor, int column)
{
	for (int earlier = 0; earlier < column; earlier++)
	{
		if (strcmp(NameStr(TupleDescAttr(descriptor, earlier)->attname),
				   NameStr(TupleDescAttr(descriptor, column)->attname)) == 0)
			return true;
	}
	return false;
}

/* An object would keep only one of two columns with the same name. */
static TupleDesc
with_distinct_names(TupleDesc columns)
{
	TupleDesc descriptor = CreateTupleDescCopy(columns);

	for (int column = 0; column < descriptor->natts; column++)
	{
		const char *given = NameStr(TupleDescAttr(columns, column)->attname);
		int length = pg_mbcliplen(given, (int) strlen(given), NAMEDATALEN - sizeof("_9999"));

		for (int number = column + 1; is_name_taken(descriptor, column); number++)
			snprintf(NameStr(TupleDescAttr(descriptor, column)->attname), NAMEDATALEN, "%.*s_%d",
					 length, given, number);
	}
	descriptor->tdtypeid = RECORDOID;
	descriptor->tdtypmod = -1;
	return descriptor;
}

static void
start_chunk(Receiver *self)
{
	resetStringInfo(&self->chunk);
	appendStringInfoSpaces(&self->chunk, VARHDRSZ);
}

static void
write_sealed_chunk(Receiver *self)
{
	Size length = self->chunk.len - VARHDRSZ;
	char *sealed = palloc(length + FLAKE_SPILL_BYTES);

	flake_seal_spill((FlakeSpillPlace){self->spill_id, .offset = flake_temp_size(self->file)},
					 VARDATA(self->chunk.data), length, sealed);
	flake_temp_append(self->file, self->chunk.data, VARHDRSZ);
	flake_temp_append(self->file, sealed, length + FLAKE_SPILL_BYTES);
	pfree(sealed);
}

static void
write_chunk(Receiver *self)
{
	if (self->file == NULL)
	{
		ResourceOwner owner = CurrentResourceOwner;

		/* The portal's owner would close the file too early. */
		CurrentResourceOwner = TopTransactionResourceOwner;
		self->file = flake_temp_create();
		CurrentResourceOwner = owner;
		self->spill_id = flake_spill_id();
	}
	if (self->spill_id != 0)
		write_sealed_chunk(self);
	else
		flake_temp_append(self->file, self->chunk.data, self->chunk.len);
}

static void
end_chunk(Receiver *self)
{
	MemoryContext caller;

	if (self->chunk.len == VARHDRSZ)
		return;
	caller = MemoryContextSwitchTo(self->context);
	SET_VARSIZE(self->chunk.data, self->chunk.len);
	self->bytes += self->chunk.len;
	if (self->bytes > (uint64) work_mem * 1024)
		write_chunk(self);
	else
		self->first_chunks =
			lappend(self->first_chunks, DatumGetByteaPCopy(PointerGetDatum(self->chunk.data)));
	start_chunk(self);
	MemoryContextSwitchTo(caller);
}

static void
start_receiving(DestReceiver *receiver, int operation, TupleDesc columns)
{
	Receiver *self = (Receiver *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(self->context);

	self->row_type = BlessTupleDesc(with_distinct_names(columns));
	fmgr_info(F_TO_JSONB, &self->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(makeNullConst(RECORDOID, -1, InvalidOid)),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &self->to_jsonb);
	initStringInfo(&self->chunk);
	start_chunk(self);
	MemoryContextSwitchTo(caller);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Receiver *self = (Receiver *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(self->row_context);
	bool lacks_snapshot = !ActiveSnapshotSet();
	Pointer value;

	/* A utility statement's rows come without one, and a cast to json may need it. */
	if (lacks_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	slot_getallattrs(slot);
	value = DatumGetPointer(FunctionCall1(
		&self->to_jsonb,
		HeapTupleGetDatum(heap_form_tuple(self->row_type, slot->tts_values, slot->tts_isnull))));
	if (lacks_snapshot)
		PopActiveSnapshot();

	appendBinaryStringInfo(&self->chunk, value, (int) VARSIZE(value));
	appendStringInfoSpaces(&self->chunk, (int) INTALIGN(self->chunk.len) - self->chunk.len);
	if (self->chunk.len >= CHUNK_BYTES)
		end_chunk(self);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->row_context);
	return true;
}

static void
do_nothing(DestReceiver *receiver)
{
}

DestReceiver *
flake_result_receiver(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake result", ALLOCSET_DEFAULT_SIZES);
	Receiver *self = MemoryContextAllocZero(context, sizeof(Receiver));

	self->base =
		(DestReceiver){receive_row, start_receiving, do_nothing, do_nothing, DestTuplestore};
	self->context = context;
	self->row_context = AllocSetContextCreate(context, "flake result row", ALLOCSET_DEFAULT_SIZES);
	return &self->base;
}

static bytea *
read_sealed_chunk(Receiver *self, Size size)
{
	char *sealed = palloc(size - VARHDRSZ + FLAKE_SPILL_BYTES);
	bytea *chunk = palloc(size);

	SET_VARSIZE(chunk, size);
	flake_temp_read(self->file, self->file_offset + VARHDRSZ, sealed,
					size - VARHDRSZ + FLAKE_SPILL_BYTES);
	flake_open_spill((FlakeSpillPlace){self->spill_id, .offset = self->file_offset}, sealed,
					 size - VARHDRSZ, VARDATA(chunk));
	self->file_offset += size + FLAKE_SPILL_BYTES;
	pfree(sealed);
	return chunk;
}

/* NULL after the last. The caller frees it. */
static bytea *
take_chunk(Receiver *self)
{
	varattrib_4b header;
	bytea *chunk;

	CHECK_FOR_INTERRUPTS();
	if (self->first_chunks != NIL)
	{
		chunk = linitial(self->first_chunks);
		self->first_chunks = list_delete_first(self->first_chunks);
		return chunk;
	}
	if (self->file == NULL || self->file_offset == flake_temp_size(self->file))
		return NULL;
	flake_temp_read(self->file, self->file_offset, &header, VARHDRSZ);
	if (self->spill_id != 0)
		return read_sealed_chunk(self, Max(VARSIZE(&header), VARHDRSZ));
	chunk = palloc(VARSIZE(&header));
	flake_temp_read(self->file, self->file_offset, chunk, VARSIZE(&header));
	self->file_offset += VARSIZE(&header);
	return chunk;
}

/* The same, in the form in which it is kept. */
static bytea *
take_kept_chunk(Receiver *self, uint64 statement_id, int64 number)
{
	bytea *chunk = take_chunk(self);
	bytea *note;

	if (chunk == NULL || !flake_results_are_sealed())
		return chunk;
	note = flake_seal_note(statement_id, number,
						   (FlakeString){VARDATA(chunk), VARSIZE(chunk) - VARHDRSZ});
	chunk = repalloc(chunk, VARSIZE(note) + sizeof(uint32));
	SET_VARSIZE(chunk, VARSIZE(note) + sizeof(uint32));
	memset(VARDATA(chunk), 0, sizeof(uint32));
	memcpy(VARDATA(chunk) + sizeof(uint32), VARDATA(note), VARSIZE(note) - VARHDRSZ);
	pfree(note);
	return chunk;
}

static void
insert_row(uint64 statement_id, int64 number, bytea *content)
{
	Datum values[COLUMNS] = {UInt64GetDatum(statement_id), Int64GetDatum(number),
							 TimestampTzGetDatum(flake_service_now()), PointerGetDatum(content)};

	flake_own_insert(TABLE, values, (bool[COLUMNS]){0});
	pfree(content);
}

static bool
lacks_space(const Receiver *self)
{
	struct statvfs disk;

	if (self->file == NULL || !flake_overflow_is_allowed())
		return false;
	return flake_temp_has_overflowed(self->file) ||
		   (statvfs(GetDatabasePath(MyDatabaseId, MyDatabaseTableSpace), &disk) == 0 &&
			(uint64) disk.f_bavail * disk.f_frsize < SPACE_FACTOR * self->bytes);
}

static void
store_chunks(Receiver *self, uint64 statement_id)
{
	bytea *chunk;

	if (lacks_space(self))
	{
		FlakeOverflow *staged = flake_overflow_create_until(
			self->context, flake_service_now() + STAGED_HOURS * USECS_PER_HOUR);

		for (int64 number = 0; (chunk = take_kept_chunk(self, statement_id, number++)) != NULL;
			 pfree(chunk))
			flake_overflow_append(staged, chunk, VARSIZE(chunk));
		insert_row(statement_id, STAGED_CHUNK, flake_overflow_keep(staged));
	}
	for (int64 number = 0; (chunk = take_kept_chunk(self, statement_id, number)) != NULL; number++)
		insert_row(statement_id, number, chunk);
	if (self->file != NULL)
		flake_temp_close(self->file);
}

void
flake_result_store(DestReceiver *receiver, uint64 statement_id)
{
	Receiver *self = (Receiver *) receiver;

	if (self->row_type != NULL)
	{
		end_chunk(self);
		store_chunks(self, statement_id);
	}
	MemoryContextDelete(self->context);
}

TimestampTz
flake_result_purge(TimestampTz limit, int most)
{
	return flake_own_purge(TABLE, TABLE "_time_index", STORED_AT, limit, most);
}
