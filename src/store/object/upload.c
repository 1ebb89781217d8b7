/*
 * An upload belongs to the top-level transaction: its partition may hold the rows of earlier
 * statements, and a rollback to a savepoint must not lose those.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#include "src/base/random.h"
#include "src/store/object/upload.h"
#include "src/store/s3/client.h"

/* A process waits before it has more than this in flight. */
#define MOST_UPLOADS 16
#define MOST_BYTES ((uint64) 64 * 1024 * 1024)

/* A look at the connections costs about as much as collecting a hundred rows. */
#define POLL_ROWS 4096

/* What S3 takes in one request. */
#define LARGEST_OBJECT ((uint64) 5 * 1024 * 1024 * 1024)

typedef struct Upload
{
	dlist_node node;
	MemoryContext context;
	MemoryContextCallback on_free;
	SubTransactionId subtransaction;
	FlakeLocation location;
	struct iovec bytes;
	FlakeS3Request *request; /* or NULL */
	bool is_in_doubt;		 /* a wait for it has ended in an error */
} Upload;

int64 flake_rows_until_poll;

static dlist_head uploads = DLIST_STATIC_INIT(uploads);
static int upload_count;
static uint64 upload_bytes;

static void
unlist(void *argument)
{
	Upload *upload = argument;

	dlist_delete(&upload->node);
	upload_count--;
	upload_bytes -= upload->location.bytes;
}

/* Connects anew, since the stage's credentials may have been mended since the last attempt. */
static void
send_upload(Upload *upload, Oid server)
{
	MemoryContext caller = MemoryContextSwitchTo(upload->context);

	if (upload->request != NULL)
		flake_s3_cancel(upload->request);
	upload->request = NULL;
	upload->request =
		flake_s3_put(flake_s3_connect(server, InvalidOid),
					 flake_object_key(upload->location.object), &upload->bytes, 1, false);
	MemoryContextSwitchTo(caller);
}

static void
finish(Upload *upload)
{
	if (upload->is_in_doubt)
		send_upload(upload, flake_stage_server(upload->location.stage));
	upload->is_in_doubt = true;
	if (flake_s3_finish(upload->request, NULL) != FLAKE_S3_DONE)
		elog(ERROR, "object \"%s\" was not stored", flake_object_key(upload->location.object));
	MemoryContextDelete(upload->context);
}

static Upload *
oldest(void)
{
	return dlist_head_element(Upload, node, &uploads);
}

static void
make_room(uint64 bytes)
{
	flake_uploads_poll();
	while (upload_count > 0 && (upload_count == MOST_UPLOADS || upload_bytes + bytes > MOST_BYTES ||
								(!oldest()->is_in_doubt && flake_s3_has_ended(oldest()->request))))
		finish(oldest());
}

static struct iovec
copy_image(MemoryContext context, const FlakeImage *image)
{
	char *copy = MemoryContextAllocHuge(context, image->bytes);
	Size length = 0;

	for (int i = 0; i < image->piece_count; i++)
	{
		memcpy(copy + length, image->pieces[i].data, image->pieces[i].length);
		length += image->pieces[i].length;
	}
	Assert(length == image->bytes);
	return (struct iovec){copy, length};
}

FlakeLocation
flake_upload_start(FlakeDestination destination, const FlakeImage *image)
{
	FlakeLocation location = {.stage = destination.stage,
							  .bytes = image->bytes,
							  .object = {destination.folder,
										 U64FromFullTransactionId(GetTopFullTransactionId()),
										 flake_random_id()}};
	MemoryContext context;
	Upload *upload;

	if (image->bytes > LARGEST_OBJECT)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("a partition in a stage cannot exceed 5 GB"),
						errhint("Give a table with such large rows local storage.")));
	make_room(image->bytes);

	/* Until it is on its way, an error frees it with the caller's memory. */
	context = AllocSetContextCreate(CurrentMemoryContext, "flake upload", ALLOCSET_SMALL_SIZES);
	upload = MemoryContextAlloc(context, sizeof(Upload));
	*upload = (Upload){.context = context,
					   .on_free = {.func = unlist, .arg = upload},
					   .subtransaction = GetCurrentSubTransactionId(),
					   .location = location,
					   .bytes = copy_image(context, image)};
	send_upload(upload, destination.server);
	MemoryContextSetParent(context, TopTransactionContext);
	MemoryContextRegisterResetCallback(context, &upload->on_free);
	dlist_push_tail(&uploads, &upload->node);
	upload_count++;
	upload_bytes += location.bytes;
	flake_s3_poll();
	return location;
}

void
flake_upload_await(const FlakeLocation *location)
{
	dlist_iter iter;

	dlist_foreach(iter, &uploads)
	{
		Upload *upload = dlist_container(Upload, node, iter.cur);

		if (flake_locations_equal(&upload->location, location))
		{
			finish(upload);
			return;
		}
	}
}

void
flake_uploads_await_all(void)
{
	while (upload_count > 0)
		finish(oldest());
}

void
flake_uploads_abort_subtransaction(SubTransactionId subtransaction,
								   bool (*is_needed)(const FlakeLocation *location))
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &uploads)
	{
		Upload *upload = dlist_container(Upload, node, iter.cur);

		if (upload->subtransaction >= subtransaction && !is_needed(&upload->location))
			MemoryContextDelete(upload->context);
	}
}

void
flake_uploads_poll(void)
{
	flake_rows_until_poll = POLL_ROWS;
	if (upload_count > 0)
		flake_s3_poll();
}
