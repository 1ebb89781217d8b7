/*
 * Temporary files of messages, each preceded by its length.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "src/scan/aggregate/spill.h"

typedef struct WaitingFile
{
	BufFile *file;
	int level;
} WaitingFile;

void
flake_spill_write(FlakeSpill *spill, int partition, FlakeString message)
{
	if (spill->files[partition] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(spill->context);

		spill->files[partition] = BufFileCreateTemp(false);
		spill->has_files = true;
		MemoryContextSwitchTo(caller);
	}
	BufFileWrite(spill->files[partition], &message.length, sizeof(message.length));
	BufFileWrite(spill->files[partition], unconstify(char *, message.data), message.length);
}

static void
start_reading(FlakeSpill *spill, BufFile *file)
{
	spill->reading = file;
	if (BufFileSeek(file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not rewind temporary file: %m")));
}

bool
flake_spill_take(FlakeSpill *spill, int partition)
{
	BufFile *file = spill->files[partition];

	if (file == NULL)
		return false;
	spill->files[partition] = NULL;
	start_reading(spill, file);
	return true;
}

bool
flake_spill_take_next(FlakeSpill *spill)
{
	MemoryContext caller = MemoryContextSwitchTo(spill->context);
	WaitingFile *next;

	for (int partition = 0; partition < FLAKE_HASH_PARTITIONS; partition++)
	{
		if (spill->files[partition] == NULL)
			continue;
		next = palloc(sizeof(WaitingFile));
		*next = (WaitingFile){spill->files[partition], spill->level};
		spill->waiting = lappend(spill->waiting, next);
		spill->files[partition] = NULL;
	}
	spill->has_files = false;
	MemoryContextSwitchTo(caller);
	if (spill->waiting == NIL)
		return false;

	next = llast(spill->waiting);
	spill->waiting = list_delete_last(spill->waiting);
	spill->level = next->level + 1;
	start_reading(spill, next->file);
	pfree(next);
	return true;
}

static void
close_reading(FlakeSpill *spill)
{
	if (spill->reading != NULL)
		BufFileClose(spill->reading);
	spill->reading = NULL;
}

bool
flake_spill_read(FlakeSpill *spill, FlakeArena *arena, FlakeString *message)
{
	Size got =
		spill->reading ? BufFileRead(spill->reading, &message->length, sizeof(message->length)) : 0;

	if (got == 0)
	{
		close_reading(spill);
		return false;
	}
	if (got == sizeof(message->length))
	{
		char *bytes = flake_arena_alloc(arena, message->length);

		message->data = bytes;
		if (BufFileRead(spill->reading, bytes, message->length) == message->length)
			return true;
	}
	ereport(ERROR, (errcode(ERRCODE_IO_ERROR), errmsg("temporary file of groups ended early")));
}

void
flake_spill_reset(FlakeSpill *spill)
{
	do
		close_reading(spill);
	while ((spill->has_files || spill->waiting != NIL) && flake_spill_take_next(spill));
	spill->level = 0;
}
