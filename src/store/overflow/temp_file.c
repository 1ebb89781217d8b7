/*
 * The local part of a temporary file. It is not a BufFile, which cannot go on after a failed write.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"

#include "src/store/io_clock.h"
#include "src/store/overflow/overflow.h"
#include "src/store/overflow/temp_file.h"

#define LONGEST_TRANSFER ((Size) 16 * 1024 * 1024)

struct FlakeTempFile
{
	MemoryContext context;
	File local; /* or 0, if there was no room to create it */
	uint64 local_bytes;
	FlakeOverflow *overflow; /* what follows those, or NULL */
	uint64 size;

	/* For short writes and reads. If it is dirty, it holds the file's end. */
	uint64 buffer_offset;
	Size buffered;
	bool is_dirty;
	char buffer[BLCKSZ];
};

typedef struct Write
{
	FlakeTempFile *file;
	const char *bytes;
	Size length;
} Write;

static bool
is_lack_of_space(const ErrorData *error)
{
	bool is_uncoded = error->sqlerrcode == ERRCODE_INTERNAL_ERROR;

	return error->sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED ||
		   error->sqlerrcode == ERRCODE_DISK_FULL ||
		   (is_uncoded && (error->saved_errno == ENOSPC || error->saved_errno == EDQUOT));
}

/*
 * Returns false if there was no space and there is a stage. PostgreSQL tells of temp_file_limit
 * only by an error. It raises that before it changes anything, so no subtransaction is needed.
 */
static bool
try_locally(void (*step)(Write *write), Write *write)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holds = InterruptHoldoffCount;
	uint32 cancel_holds = QueryCancelHoldoffCount;
	volatile bool has_space = true;

	if (!flake_overflow_is_allowed())
	{
		step(write);
		return true;
	}
	PG_TRY();
	{
		step(write);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (!is_lack_of_space(error))
			PG_RE_THROW();
		FreeErrorData(error);
		FlushErrorState();
		InterruptHoldoffCount = holds;
		QueryCancelHoldoffCount = cancel_holds;
		has_space = false;
	}
	PG_END_TRY();
	return has_space;
}

static void
create_local(Write *write)
{
	write->file->local = OpenTemporaryFile(false);
}

FlakeTempFile *
flake_temp_create(void)
{
	FlakeTempFile *file = palloc0(sizeof(FlakeTempFile));

	file->context = CurrentMemoryContext;
	PrepareTempTablespaces();
	try_locally(create_local, &(Write){file});
	return file;
}

/* For EXPLAIN (BUFFERS). A block counts when its first byte passes. */
static void
count_transfer(instr_time start, instr_time *time, int64 *blocks, uint64 offset, int bytes)
{
	instr_time end = flake_io_clock();

	INSTR_TIME_ACCUM_DIFF(*time, end, start);
	*blocks += (TYPEALIGN(BLCKSZ, offset + bytes) - TYPEALIGN(BLCKSZ, offset)) / BLCKSZ;
}

/* Leaves in "write" what it has not written. */
static void
write_local(Write *write)
{
	FlakeTempFile *file = write->file;

	while (write->length > 0)
	{
		instr_time start = flake_io_clock();
		int bytes = (int) FileWrite(file->local, unconstify(char *, write->bytes),
									(int) Min(write->length, LONGEST_TRANSFER),
									(off_t) file->local_bytes, WAIT_EVENT_BUFFILE_WRITE);

		if (bytes <= 0)
			ereport(ERROR, (errcode_for_file_access(), errmsg("could not write to file \"%s\": %m",
															  FilePathName(file->local))));
		count_transfer(start, &pgBufferUsage.temp_blk_write_time, &pgBufferUsage.temp_blks_written,
					   file->local_bytes, bytes);
		file->local_bytes += bytes;
		write->bytes += bytes;
		write->length -= bytes;
	}
}

static void
write_through(FlakeTempFile *file, const char *bytes, Size length)
{
	Write write = {file, bytes, length};

	if (file->overflow == NULL && (file->local == 0 || !try_locally(write_local, &write)))
		file->overflow = flake_overflow_create(file->context);
	if (file->overflow != NULL)
		flake_overflow_append(file->overflow, write.bytes, write.length);
}

static void
flush(FlakeTempFile *file)
{
	if (file->is_dirty)
		write_through(file, file->buffer, file->buffered);
	file->is_dirty = false;
}

void
flake_temp_append(FlakeTempFile *file, const void *bytes, Size length)
{
	if (file->buffered + length > BLCKSZ)
		flush(file);
	if (length > BLCKSZ)
		write_through(file, bytes, length);
	else
	{
		if (!file->is_dirty)
		{
			file->buffer_offset = file->size;
			file->buffered = 0;
			file->is_dirty = true;
		}
		memcpy(file->buffer + file->buffered, bytes, length);
		file->buffered += length;
	}
	file->size += length;
}

uint64
flake_temp_size(const FlakeTempFile *file)
{
	return file->size;
}

static void
report_damage(void)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("temporary file does not hold what was written to it"),
					errhint("Check the disk of the temporary tablespace.")));
}

static void
read_through(FlakeTempFile *file, uint64 offset, char *to, Size length)
{
	while (length > 0 && offset < file->local_bytes)
	{
		instr_time start = flake_io_clock();
		Size wanted = Min(Min(length, file->local_bytes - offset), LONGEST_TRANSFER);
		int bytes =
			(int) FileRead(file->local, to, (int) wanted, (off_t) offset, WAIT_EVENT_BUFFILE_READ);

		if (bytes < 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read file \"%s\": %m", FilePathName(file->local))));
		if (bytes == 0)
			report_damage();
		count_transfer(start, &pgBufferUsage.temp_blk_read_time, &pgBufferUsage.temp_blks_read,
					   offset, bytes);
		offset += bytes;
		to += bytes;
		length -= bytes;
	}
	if (length > 0)
		flake_overflow_read(file->overflow, offset - file->local_bytes, to, length);
}

/* Returns how many of the first bytes the buffer had. */
static Size
read_buffered(const FlakeTempFile *file, uint64 offset, char *to, Size length)
{
	Size start = offset - file->buffer_offset;

	if (offset < file->buffer_offset || start >= file->buffered)
		return 0;
	length = Min(length, file->buffered - start);
	memcpy(to, file->buffer + start, length);
	return length;
}

void
flake_temp_read(FlakeTempFile *file, uint64 offset, void *buffer, Size length)
{
	Size done;

	if (offset > file->size || length > file->size - offset)
		report_damage();
	done = read_buffered(file, offset, buffer, length);
	if (done == length)
		return;
	flush(file);
	if (length - done >= BLCKSZ)
	{
		read_through(file, offset + done, (char *) buffer + done, length - done);
		return;
	}
	file->buffer_offset = offset + done;
	file->buffered = 0;
	read_through(file, file->buffer_offset, file->buffer,
				 Min(BLCKSZ, file->size - file->buffer_offset));
	file->buffered = Min(BLCKSZ, file->size - file->buffer_offset);
	memcpy((char *) buffer + done, file->buffer, length - done);
}

bool
flake_temp_has_overflowed(const FlakeTempFile *file)
{
	return file->overflow != NULL;
}

void
flake_temp_close(FlakeTempFile *file)
{
	if (file->overflow != NULL)
		flake_overflow_close(file->overflow);
	if (file->local != 0)
		FileClose(file->local);
	pfree(file);
}
