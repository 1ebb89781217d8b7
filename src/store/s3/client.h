/*
 * Requests to the bucket of an s3:// stage. They run side by side over connections that the process
 * keeps, and move on only inside these functions, since there is no thread. What may pass, such as
 * throttling, a reset or a stall, is retried inside.
 *
 * A key is relative to the stage's prefix. One with a part that is "." or ".." is an error.
 */
#ifndef FLAKE_S3_CLIENT_H
#define FLAKE_S3_CLIENT_H

#include <sys/uio.h>

#include "datatype/timestamp.h"

#define FLAKE_S3_ETAG_BYTES 128

typedef struct FlakeS3Client FlakeS3Client;
typedef struct FlakeS3Request FlakeS3Request;
typedef struct FlakeS3Upload FlakeS3Upload;

/* The answers that a caller must expect. Every other is an error. */
typedef enum FlakeS3Outcome
{
	FLAKE_S3_DONE,
	FLAKE_S3_MISSING,  /* GET, HEAD: there is no such object */
	FLAKE_S3_CONFLICT, /* GET: it has another ETag. PUT: it exists */
	FLAKE_S3_TOO_SHORT /* GET: it ends before the range does */
} FlakeS3Outcome;

/* What GET, HEAD and a listing tell of an object. */
typedef struct FlakeS3Object
{
	uint64 size;
	TimestampTz modified_at; /* by the store's clock */
	char etag[FLAKE_S3_ETAG_BYTES];
} FlakeS3Object;

extern int flake_s3_connections;

extern void flake_s3_init(void);

/*
 * The server of this name, which must be an s3:// stage. If "checks_usage", the current role needs
 * USAGE on it.
 */
extern Oid flake_s3_find_stage(const char *name, bool checks_usage);

/* False also if there is no such server. */
extern bool flake_is_s3_stage(Oid server);

/*
 * Reads the stage's options and the user mapping of "role", or of the stage's owner for InvalidOid.
 * Checks no privilege and sends nothing. Only this needs a transaction.
 *
 * Resetting the current memory context stops the client's requests. So the memory that they read
 * or fill must be in that context, in one below it, or in one that lasts longer.
 */
extern FlakeS3Client *flake_s3_connect(Oid server, Oid role);

extern const char *flake_s3_stage_name(const FlakeS3Client *client);

/* Names the place, whichever stage leads there: "https://host/bucket/prefix/". Has no secret. */
extern const char *flake_s3_stage_address(const FlakeS3Client *client);

/*
 * Each of these queues a request and returns at once. Any number can be queued, and
 * flake.s3_connections of them run at a time. Each must be finished or cancelled, or else goes with
 * its client.
 */

/* "length" is not 0. "etag" is NULL, or what the object must still have. */
extern FlakeS3Request *flake_s3_get(FlakeS3Client *client, const char *key, uint64 offset,
									Size length, void *buffer, const char *etag);

/*
 * Up to 5 GB. The array is copied, but not the bytes. A store without conditional writes ignores
 * "only_if_absent". A retry that meets its own first attempt's object is no conflict.
 */
extern FlakeS3Request *flake_s3_put(FlakeS3Client *client, const char *key,
									const struct iovec *pieces, int count, bool only_if_absent);
extern FlakeS3Request *flake_s3_head(FlakeS3Client *client, const char *key);

/* Done also if there was no such object. */
extern FlakeS3Request *flake_s3_delete(FlakeS3Client *client, const char *key);

/*
 * Sends what is queued and takes what has arrived, for all clients. It never waits for the store,
 * and is cheap when nothing is in flight. Call it after queueing, and now and then while computing.
 */
extern void flake_s3_poll(void);

/* Sleeps at most this long, until a poll would have something to do. Serves no interrupt. */
extern void flake_s3_pause(int milliseconds);

/* Would flake_s3_finish() return, or fail, without waiting? This does not poll. */
extern bool flake_s3_has_ended(const FlakeS3Request *request);

/* Has it ended with FLAKE_S3_DONE? */
extern bool flake_s3_is_done(const FlakeS3Request *request);

/*
 * Waits for the request, which can be cancelled, and frees it. "object" may be NULL. A failure is
 * an error that names the stage, the key and the cause. After any error the request is still there.
 */
extern FlakeS3Outcome flake_s3_finish(FlakeS3Request *request, FlakeS3Object *object);

/* Stops and frees it. A PUT or DELETE may take effect all the same. Raises no error. */
extern void flake_s3_cancel(FlakeS3Request *request);

/*
 * Visits the objects whose keys start with "prefix", page by page, until "visit" returns false.
 * It runs in the caller's memory context and may make requests, but "key" lasts only for the call.
 * Keys that could not be requested, such as the markers of folders, are left out.
 */
typedef bool (*FlakeS3Visitor)(const char *key, const FlakeS3Object *object, void *argument);
extern void flake_s3_list(FlakeS3Client *client, const char *prefix, FlakeS3Visitor visit,
						  void *argument);

/* The same, but ends without an error if the credentials do not allow it. */
extern void flake_s3_list_if_allowed(FlakeS3Client *client, const char *prefix,
									 FlakeS3Visitor visit, void *argument);

/* The same for the prefixes that end with the next slash. Their "object" is all zeros. */
extern void flake_s3_list_folders(FlakeS3Client *client, const char *prefix, FlakeS3Visitor visit,
								  void *argument);

/* The first key that flake_s3_list() would visit, or NULL. */
extern char *flake_s3_first_key(FlakeS3Client *client, const char *prefix);

/*
 * An object of unknown size, sent in parts while it is written. Nobody sees it until it is
 * published. If the client's memory context is reset before that, the upload is aborted. After a
 * crash, a later upload to the stage aborts it.
 */
extern FlakeS3Upload *flake_s3_upload_begin(FlakeS3Client *client, const char *key);
extern void flake_s3_upload_write(FlakeS3Upload *upload, const void *bytes, Size length);

/* Sends the rest and frees the buffers, so that any number of uploads can wait. */
extern void flake_s3_upload_finish(FlakeS3Upload *upload);

/* Of a finished upload. Returns false if "only_if_absent" and the object exists. */
extern bool flake_s3_upload_publish(FlakeS3Upload *upload, bool only_if_absent);

/*
 * Deletes objects where no error may be raised and no long wait is welcome, as during an abort or
 * in a memory context's callback. Gives up after a few seconds. Returns whether all are gone.
 */
extern bool flake_s3_discard(FlakeS3Client *client, const char *const *keys, int count);

#endif
