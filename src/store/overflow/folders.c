/*
 * A key is ".flake-overflow/EXPIRY-MACHINE-PID-NONCE/BLOCK". The dot hides it from loads.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/base/random.h"
#include "src/store/overflow/folders.h"
#include "src/store/s3/machine.h"

#define TOP ".flake-overflow/"

#define MOST_DELETIONS 256
#define MOST_DISCARDED 4096

/* A ring of the deletions in flight. */
typedef struct Deleter
{
	FlakeS3Client *client;
	FlakeS3Request *requests[MOST_DELETIONS];
	uint64 count;
} Deleter;

typedef struct Sweep
{
	Deleter deleter;
	uint64 now;
	uint64 machine;
} Sweep;

FlakeOverflowFolder
flake_overflow_folder_until(TimestampTz expiry)
{
	FlakeOverflowFolder folder = {.expiry = timestamptz_to_time_t(expiry)};

	flake_random_bytes(&folder.nonce, sizeof(folder.nonce));
	return folder;
}

FlakeOverflowFolder
flake_overflow_own_folder(void)
{
	FlakeOverflowFolder folder =
		flake_overflow_folder_until(GetCurrentTimestamp() + FLAKE_S3_LONGEST_STATEMENT);

	folder.machine = flake_s3_this_machine();
	folder.pid = MyProcPid;
	return folder;
}

FlakeOverflowKey
flake_overflow_key(const FlakeOverflowFolder *folder, uint64 block)
{
	FlakeOverflowKey key;

	snprintf(key.text, sizeof(key.text),
			 TOP UINT64_FORMAT "-" UINT64_FORMAT "-" UINT64_FORMAT "-" UINT64_FORMAT
							   "/" UINT64_FORMAT,
			 folder->expiry, folder->machine, folder->pid, folder->nonce, block);
	return key;
}

/* False if flake would not have made this key. */
static bool
read_key(const char *key, FlakeOverflowFolder *folder)
{
	uint64 block;
	uint64 *const numbers[] = {&folder->expiry, &folder->machine, &folder->pid, &folder->nonce,
							   &block};

	flake_s3_read_numbers(key + strlen(TOP), numbers, lengthof(numbers));
	return strcmp(flake_overflow_key(folder, block).text, key) == 0;
}

static void
delete_object(Deleter *deleter, const char *key)
{
	FlakeS3Request **slot = &deleter->requests[deleter->count++ % MOST_DELETIONS];

	if (*slot != NULL)
		flake_s3_finish(*slot, NULL);
	*slot = flake_s3_delete(deleter->client, key);
}

static void
finish_deletions(Deleter *deleter)
{
	for (uint64 index = 0; index < Min(deleter->count, MOST_DELETIONS); index++)
		flake_s3_finish(deleter->requests[index], NULL);
}

void
flake_overflow_delete_folders(FlakeS3Client *client, const List *folders)
{
	Deleter deleter = {client};
	ListCell *cell;

	foreach(cell, folders)
	{
		const FlakeOverflowFolder *folder = lfirst(cell);

		for (uint64 block = 0; block < folder->block_count; block++)
			delete_object(&deleter, flake_overflow_key(folder, block).text);
	}
	finish_deletions(&deleter);
}

void
flake_overflow_discard_folders(FlakeS3Client *client, const List *folders)
{
	MemoryContext scratch;
	const char **keys;
	int count = 0;
	ListCell *cell;

	if (folders == NIL)
		return;
	scratch =
		AllocSetContextCreate(TopMemoryContext, "flake discarded keys", ALLOCSET_DEFAULT_SIZES);
	keys = MemoryContextAlloc(scratch, sizeof(char *) * MOST_DISCARDED);
	foreach(cell, folders)
	{
		const FlakeOverflowFolder *folder = lfirst(cell);

		for (uint64 block = 0; block < folder->block_count && count < MOST_DISCARDED; block++)
			keys[count++] = MemoryContextStrdup(scratch, flake_overflow_key(folder, block).text);
	}
	flake_s3_discard(client, keys, count);
	MemoryContextDelete(scratch);
}

static bool
is_abandoned(const Sweep *sweep, const FlakeOverflowFolder *folder)
{
	return folder->expiry < sweep->now ||
		   (folder->machine == sweep->machine &&
			(folder->pid == (uint64) MyProcPid || !IsBackendPid((int) folder->pid)));
}

static bool
visit_object(const char *key, const FlakeS3Object *object, void *argument)
{
	Sweep *sweep = argument;
	FlakeOverflowFolder folder;

	if (read_key(key, &folder))
		delete_object(&sweep->deleter, key);
	return true;
}

/* The objects of those in use are not listed, since they can be millions. */
static bool
visit_folder(const char *prefix, const FlakeS3Object *object, void *argument)
{
	Sweep *sweep = argument;
	FlakeOverflowFolder folder;

	if (read_key(psprintf("%s0", prefix), &folder) && is_abandoned(sweep, &folder))
		flake_s3_list(sweep->deleter.client, prefix, visit_object, sweep);
	return true;
}

void
flake_overflow_sweep(FlakeS3Client *client, TimestampTz now)
{
	Sweep sweep = {{client}, timestamptz_to_time_t(now), flake_s3_this_machine()};

	flake_s3_list_folders(client, TOP, visit_folder, &sweep);
	finish_deletions(&sweep.deleter);
}
