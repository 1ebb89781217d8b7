/*
 * An overflow is a folder of equal blocks, each an object, and an unfinished block in memory. An
 * operator can have hundreds at once, so they share one queue of uploads and are deleted together.
 */
#include "postgres.h"

#include <limits.h>

#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/base/compat.h"
#include "src/base/define_setting.h"
#include "src/store/page.h"
#include "src/store/s3/reader.h"
#include "src/store/s3/stage.h"
#include "src/store/overflow/folders.h"
#include "src/store/overflow/overflow.h"

#define BLOCK_BYTES ((Size) 256 * 1024)
#define MOST_UPLOADS 64

/* Shared among the overflows that are being read. */
#define BLOCKS_AHEAD 128
#define MOST_AHEAD 32

/* Closed overflows wait for each other until they have this many objects. */
#define WORTH_DELETING 256

/* What a process has while it has any overflow. */
typedef struct Session
{
	MemoryContext context;
	Oid stage;
	FlakeS3Client *client;
	dlist_head overflows;
	int reader_count;
	uint64 blocks; /* of the open ones */
	List *uploads;
	List *dead; /* FlakeOverflowFolder */
	uint64 dead_blocks;
} Session;

typedef struct Upload
{
	FlakeOverflow *overflow;
	char *bytes;
	FlakeS3Request *request;
} Upload;

struct FlakeOverflow
{
	MemoryContext context; /* its own */
	MemoryContextCallback callback;
	dlist_node node;
	bool is_in_session;
	FlakeS3Client *client; /* for reading */

	FlakeOverflowFolder folder;
	StringInfoData checksums; /* of the blocks that were sent */
	int upload_count;
	char *tail; /* in the session's memory */
	Size tail_bytes;

	FlakeS3Blocks blocks;
	FlakeS3Reader *reader;
};

typedef struct Receipt
{
	int32 header;
	Oid stage;
	uint64 size;
	FlakeOverflowFolder folder;
	pg_crc32c checksums[FLEXIBLE_ARRAY_MEMBER];
} Receipt;

static char *stage_name;
static int limit_mb = -1;
static Session *session;

void
flake_overflow_init(void)
{
	DefineCustomStringVariable(
		"flake.overflow_stage",
		"Names the stage that takes temporary data when local space runs out.", NULL, &stage_name,
		"", PGC_SUSET, GUC_IS_NAME, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"flake.overflow_limit", "Limits the temporary data that a process has in that stage.",
		"-1 means no limit.", &limit_mb, -1, -1, INT_MAX, PGC_SUSET, GUC_UNIT_MB, NULL, NULL, NULL);
}

bool
flake_overflow_is_allowed(void)
{
	return stage_name[0] != '\0';
}

/* Any role's data goes there, and the setting may hold for a database where anyone makes stages. */
Oid
flake_overflow_stage(void)
{
	ForeignServer *server = GetForeignServerByName(stage_name, true);

	if (server == NULL || !flake_is_s3_stage(server->serverid) || !superuser_arg(server->owner))
		return InvalidOid;
	return server->serverid;
}

/* The session */

static void
bury(FlakeOverflow *overflow)
{
	MemoryContext caller = MemoryContextSwitchTo(session->context);
	FlakeOverflowFolder *folder = palloc(sizeof(FlakeOverflowFolder));

	*folder = overflow->folder;
	session->dead = lappend(session->dead, folder);
	session->dead_blocks += folder->block_count;
	session->blocks -= folder->block_count;
	overflow->folder.block_count = 0;
	MemoryContextSwitchTo(caller);
}

static void
free_upload(Upload *upload)
{
	upload->overflow->upload_count--;
	pfree(upload->bytes);
	pfree(upload);
}

static void
leave_session(void *argument)
{
	FlakeOverflow *overflow = argument;
	ListCell *cell;

	if (!overflow->is_in_session)
		return;
	foreach(cell, session->uploads)
	{
		Upload *upload = lfirst(cell);

		if (upload->overflow != overflow)
			continue;
		if (upload->request != NULL)
			flake_s3_cancel(upload->request);
		free_upload(upload);
		session->uploads = foreach_delete_current(session->uploads, cell);
	}
	if (overflow->tail != NULL)
		pfree(overflow->tail);
	if (overflow->folder.block_count > 0)
		bury(overflow);
	overflow->is_in_session = false;
	session->reader_count -= overflow->reader != NULL;
	dlist_delete(&overflow->node);
	if (dlist_is_empty(&session->overflows))
	{
		Session *ended = session;

		session = NULL;
		flake_overflow_discard_folders(ended->client, ended->dead);
		MemoryContextDelete(ended->context);
	}
}

/* A worker that fails leaves its memory as it is. */
static void
leave_at_exit(int code, Datum argument)
{
	while (session != NULL)
		leave_session(dlist_head_element(FlakeOverflow, node, &session->overflows));
}

/* Until it is complete, an error takes it away with the current memory context. */
static void
begin_session(void)
{
	static bool has_exit_callback;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake overflows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Session *begun = palloc0(sizeof(Session));

	begun->context = context;
	begun->stage = flake_overflow_stage();
	if (!OidIsValid(begun->stage))
		ereport(
			ERROR,
			(errcode(ERRCODE_DISK_FULL),
			 errmsg("local space has run out, and stage \"%s\" cannot take the rest", stage_name),
			 errhint("flake.overflow_stage must name an s3:// stage that a superuser owns.")));
	begun->client = flake_s3_connect(begun->stage, InvalidOid);
	dlist_init(&begun->overflows);
	flake_overflow_sweep(begun->client, GetCurrentTimestamp());
	if (!has_exit_callback)
		on_proc_exit(leave_at_exit, 0);
	has_exit_callback = true;
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, TopMemoryContext);
	session = begun;
}

/* Reading */

static FlakeS3Request *
request_block(void *argument, FlakeS3Block block)
{
	FlakeOverflow *overflow = argument;

	return flake_s3_get(overflow->client, flake_overflow_key(&overflow->folder, block.number).text,
						0, block.length, block.bytes, NULL);
}

static void
check_block(void *argument, FlakeS3Block block, FlakeS3Outcome outcome, const FlakeS3Object *object)
{
	const FlakeOverflow *overflow = argument;
	const pg_crc32c *checksums = (const pg_crc32c *) overflow->checksums.data;

	if (outcome != FLAKE_S3_DONE ||
		flake_crc32c(block.bytes, block.length) != checksums[block.number])
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("temporary object \"%s\" in stage \"%s\" is missing or altered",
							   flake_overflow_key(&overflow->folder, block.number).text,
							   flake_s3_stage_name(overflow->client)),
						errhint("Run the statement again.")));
}

static void
finish_oldest_upload(void)
{
	Upload *upload = linitial(session->uploads);

	if (upload->request != NULL)
		flake_s3_finish(upload->request, NULL);
	session->uploads = list_delete_first(session->uploads);
	free_upload(upload);
}

static void
finish_uploads(const FlakeOverflow *overflow)
{
	while (overflow->upload_count > 0)
		finish_oldest_upload();
}

static void
read_blocks(FlakeOverflow *overflow, uint64 offset, void *buffer, Size length)
{
	finish_uploads(overflow);
	if (overflow->reader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(overflow->context);

		overflow->reader = flake_s3_reader_create(&overflow->blocks);
		MemoryContextSwitchTo(caller);
		if (overflow->is_in_session)
			session->reader_count++;
	}
	if (overflow->is_in_session)
		overflow->blocks.most_ahead = Max(Min(BLOCKS_AHEAD / session->reader_count, MOST_AHEAD), 1);
	flake_s3_reader_read(overflow->reader, offset, buffer, length);
}

void
flake_overflow_read(FlakeOverflow *overflow, uint64 offset, void *buffer, Size length)
{
	uint64 sent = overflow->blocks.size;
	Size remote = offset < sent ? Min(length, sent - offset) : 0;

	Assert(offset + length <= flake_overflow_size(overflow));
	if (remote > 0)
		read_blocks(overflow, offset, buffer, remote);
	if (remote < length)
		memcpy((char *) buffer + remote, overflow->tail + (offset + remote - sent),
			   length - remote);
}

uint64
flake_overflow_size(const FlakeOverflow *overflow)
{
	return overflow->blocks.size + overflow->tail_bytes;
}

/* Writing */

/* In the current memory context. */
static FlakeOverflow *
allocate_overflow(void)
{
	FlakeOverflow *overflow = palloc0(sizeof(FlakeOverflow));

	overflow->context = CurrentMemoryContext;
	overflow->blocks =
		(FlakeS3Blocks){BLOCK_BYTES, 0, MOST_AHEAD, request_block, check_block, overflow};
	initStringInfo(&overflow->checksums);
	return overflow;
}

static FlakeOverflow *
create_in_folder(MemoryContext parent, FlakeOverflowFolder folder)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(parent, "flake overflow", ALLOCSET_SMALL_SIZES));
	FlakeOverflow *overflow = allocate_overflow();

	overflow->folder = folder;
	overflow->client = palloc(sizeof(FlakeS3Client));
	if (session == NULL)
		begin_session();
	*overflow->client = *session->client;
	overflow->client->context = overflow->context;
	overflow->is_in_session = true;
	dlist_push_tail(&session->overflows, &overflow->node);
	overflow->callback = (MemoryContextCallback){leave_session, overflow};
	MemoryContextRegisterResetCallback(overflow->context, &overflow->callback);
	MemoryContextSwitchTo(caller);
	return overflow;
}

FlakeOverflow *
flake_overflow_create(MemoryContext context)
{
	return create_in_folder(context, flake_overflow_own_folder());
}

FlakeOverflow *
flake_overflow_create_until(MemoryContext context, TimestampTz expiry)
{
	return create_in_folder(context, flake_overflow_folder_until(expiry));
}

static void
send_tail(FlakeOverflow *overflow)
{
	pg_crc32c checksum = flake_crc32c(overflow->tail, overflow->tail_bytes);
	struct iovec piece = {overflow->tail, overflow->tail_bytes};
	MemoryContext caller;
	Upload *upload;

	if (limit_mb >= 0 && (session->blocks + 1) * BLOCK_BYTES > (uint64) limit_mb * 1024 * 1024)
		ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						errmsg("temporary data in stage \"%s\" exceeds flake.overflow_limit (%dMB)",
							   flake_s3_stage_name(session->client), limit_mb)));
	while (list_length(session->uploads) >= MOST_UPLOADS)
		finish_oldest_upload();

	caller = MemoryContextSwitchTo(session->context);
	appendBinaryStringInfo(&overflow->checksums, (const char *) &checksum, sizeof(checksum));
	upload = palloc(sizeof(Upload));
	*upload = (Upload){overflow, overflow->tail};
	session->uploads = lappend(session->uploads, upload);
	session->blocks++;
	overflow->upload_count++;
	overflow->blocks.size += overflow->tail_bytes;
	overflow->tail = NULL;
	overflow->tail_bytes = 0;
	upload->request = flake_s3_put(
		session->client, flake_overflow_key(&overflow->folder, overflow->folder.block_count++).text,
		&piece, 1, false);
	MemoryContextSwitchTo(caller);
	flake_s3_poll();
}

void
flake_overflow_append(FlakeOverflow *overflow, const void *bytes, Size length)
{
	for (Size done = 0; done < length;)
	{
		Size taken = Min(length - done, BLOCK_BYTES - overflow->tail_bytes);

		if (overflow->tail == NULL)
			overflow->tail = MemoryContextAlloc(session->context, BLOCK_BYTES);
		memcpy(overflow->tail + overflow->tail_bytes, (const char *) bytes + done, taken);
		overflow->tail_bytes += taken;
		done += taken;
		if (overflow->tail_bytes == BLOCK_BYTES)
			send_tail(overflow);
	}
}

/* An upload that was merely cancelled could land after its deletion. */
void
flake_overflow_close(FlakeOverflow *overflow)
{
	bool is_last = !dlist_has_next(&session->overflows, dlist_head_node(&session->overflows));

	finish_uploads(overflow);
	if (overflow->folder.block_count > 0)
		bury(overflow);
	if (is_last || session->dead_blocks >= WORTH_DELETING)
	{
		flake_overflow_delete_folders(overflow->client, session->dead);
		list_free_deep(session->dead);
		session->dead = NIL;
		session->dead_blocks = 0;
	}
	MemoryContextDelete(overflow->context);
}

/* Keeping */

bytea *
flake_overflow_keep(FlakeOverflow *overflow)
{
	Receipt *receipt;

	if (overflow->tail_bytes > 0)
		send_tail(overflow);
	finish_uploads(overflow);
	receipt = palloc0(offsetof(Receipt, checksums) + overflow->checksums.len);
	SET_VARSIZE(receipt, offsetof(Receipt, checksums) + overflow->checksums.len);
	receipt->stage = session->stage;
	receipt->size = overflow->blocks.size;
	receipt->folder = overflow->folder;
	memcpy(receipt->checksums, overflow->checksums.data, overflow->checksums.len);

	session->blocks -= overflow->folder.block_count;
	overflow->folder.block_count = 0;
	flake_overflow_close(overflow);
	return (bytea *) receipt;
}

FlakeOverflow *
flake_overflow_reopen(const bytea *stored)
{
	const Receipt *receipt = (const Receipt *) stored;
	Size checksum_bytes = VARSIZE(stored) - offsetof(Receipt, checksums);
	FlakeOverflow *overflow = allocate_overflow();

	if (VARSIZE(stored) < offsetof(Receipt, checksums) ||
		receipt->size > checksum_bytes / sizeof(pg_crc32c) * BLOCK_BYTES)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the record of temporary objects is damaged")));
	overflow->client = flake_s3_connect(receipt->stage, InvalidOid);
	overflow->folder = receipt->folder;
	overflow->blocks.size = receipt->size;
	appendBinaryStringInfo(&overflow->checksums, (const char *) receipt->checksums,
						   (int) checksum_bytes);
	return overflow;
}
