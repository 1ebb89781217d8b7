/*
 * Making requests, and the plain ones.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "common/sha2.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "src/base/printable.h"
#include "src/base/random.h"
#include "src/store/s3/schedule.h"
#include "src/store/s3/transfer.h"
#include "src/store/s3/verdict.h"

#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

void
flake_s3_init(void)
{
	flake_s3_stage_init();
	flake_s3_schedule_init();
}

/* The store checks it, so bytes that were damaged on the way are refused. */
static char *
hash_payload(const FlakeS3Call *call)
{
	static ResourceOwner idle_owner;
	ResourceOwner caller = CurrentResourceOwner;
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	char *text = palloc0(PG_SHA256_DIGEST_STRING_LENGTH);
	pg_cryptohash_ctx *hash;
	int status;

	/* It needs an owner, also between transactions. */
	if (idle_owner == NULL)
		idle_owner = ResourceOwnerCreate(NULL, "flake payload hash");
	CurrentResourceOwner = caller != NULL ? caller : idle_owner;
	hash = pg_cryptohash_create(PG_SHA256);
	status = pg_cryptohash_init(hash);
	for (int index = 0; index < call->piece_count && status == 0; index++)
		status =
			pg_cryptohash_update(hash, call->pieces[index].iov_base, call->pieces[index].iov_len);
	if (status != 0 || pg_cryptohash_final(hash, digest, sizeof(digest)) != 0)
		elog(ERROR, "could not compute SHA-256: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
	CurrentResourceOwner = caller;
	hex_encode((const char *) digest, sizeof(digest), text);
	return text;
}

static void
check_key(const FlakeS3Client *client, const FlakeS3Call *call)
{
	/* The last part of a prefix is only the start of one. */
	bool is_prefix = call->operation == FLAKE_S3_LIST;

	if (strlen(client->prefix) + strlen(call->key) > FLAKE_S3_KEY_BYTES)
		ereport(ERROR, (errcode(ERRCODE_NAME_TOO_LONG),
						errmsg("a key in stage \"%s\" can have at most %d bytes, with its prefix",
							   client->name, FLAKE_S3_KEY_BYTES)));
	if (flake_s3_has_dot_part(is_prefix ? psprintf("%s-", call->key) : call->key) ||
		(!is_prefix && call->key[0] == '\0'))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_NAME),
			 errmsg("invalid key \"%s\" in stage \"%s\"", flake_printable(call->key), client->name),
			 errhint("A key cannot be empty, nor have a part that is \".\" or \"..\".")));
}

static char *
make_url(const FlakeS3Client *client, const FlakeS3Call *call)
{
	char *path =
		call->operation == FLAKE_S3_LIST ? "" : psprintf("%s%s", client->prefix, call->key);
	StringInfoData url;

	initStringInfo(&url);
	appendStringInfoString(&url, client->bucket_url);
	for (char *slash; (slash = strchr(path, '/')) != NULL; path = slash + 1)
	{
		*slash = '\0';
		appendStringInfo(&url, "%s/", flake_s3_escape(path));
	}
	appendStringInfoString(&url, flake_s3_escape(path));
	if (call->query != NULL)
		appendStringInfo(&url, "?%s", call->query);
	return url.data;
}

static void
copy_call(FlakeS3Request *request, const FlakeS3Call *call)
{
	struct iovec *pieces = palloc(sizeof(struct iovec) * call->piece_count);

	for (int index = 0; index < call->piece_count; index++)
	{
		pieces[index] = call->pieces[index];
		request->payload_bytes += pieces[index].iov_len;
	}
	request->call = *call;
	request->call.key = pstrdup(call->key);
	request->call.query = NULL;
	request->call.etag = call->etag != NULL && call->etag[0] != '\0' ? pstrdup(call->etag) : NULL;
	request->call.pieces = pieces;
}

static void
release_request(void *argument)
{
	FlakeS3Request *request = argument;

	flake_s3_unschedule(request);
	free(request->reply.body);
}

FlakeS3Request *
flake_s3_request(FlakeS3Client *client, const FlakeS3Call *call)
{
	MemoryContext context =
		AllocSetContextCreate(client->context, "flake S3 request", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeS3Request *request = palloc0(sizeof(FlakeS3Request));

	check_key(client, call);
	request->context = context;
	request->client = client;
	copy_call(request, call);
	request->url = make_url(client, call);
	request->payload_hash = request->payload_bytes > 0 ? hash_payload(call) : EMPTY_HASH;
	request->callback = (MemoryContextCallback){release_request, request};
	MemoryContextRegisterResetCallback(context, &request->callback);
	flake_s3_schedule(request);
	MemoryContextSwitchTo(caller);
	return request;
}

void
flake_s3_new_mark(char *mark)
{
	char random[FLAKE_S3_MARK_BYTES / 2];

	flake_random_bytes(random, sizeof(random));
	mark[hex_encode(random, sizeof(random), mark)] = '\0';
}

void
flake_s3_set_etag(FlakeS3Object *object, const char *text)
{
	Size length = 0;

	text += strncmp(text, "W/", 2) == 0 ? 2 : 0;
	text += text[0] == '"';
	while (text[length] > ' ' && text[length] <= '~' && strchr("\"<&", text[length]) == NULL)
		length++;
	if (length >= sizeof(object->etag) || text[length + (text[length] == '"')] != '\0')
		length = 0;
	strlcpy(object->etag, text, length + 1);
}

FlakeS3Request *
flake_s3_get(FlakeS3Client *client, const char *key, uint64 offset, Size length, void *buffer,
			 const char *etag)
{
	Assert(length > 0);
	return flake_s3_request(client,
							&(FlakeS3Call){FLAKE_S3_GET, key, .offset = offset, .length = length,
										   .buffer = buffer, .etag = etag});
}

FlakeS3Request *
flake_s3_put(FlakeS3Client *client, const char *key, const struct iovec *pieces, int count,
			 bool only_if_absent)
{
	FlakeS3Call call = {FLAKE_S3_PUT, key, .pieces = pieces, .piece_count = count,
						.only_if_absent = only_if_absent};

	if (only_if_absent)
		flake_s3_new_mark(call.mark);
	return flake_s3_request(client, &call);
}

FlakeS3Request *
flake_s3_head(FlakeS3Client *client, const char *key)
{
	return flake_s3_request(client, &(FlakeS3Call){FLAKE_S3_HEAD, key});
}

FlakeS3Request *
flake_s3_delete(FlakeS3Client *client, const char *key)
{
	return flake_s3_request(client, &(FlakeS3Call){FLAKE_S3_DELETE, key});
}

bool
flake_s3_has_ended(const FlakeS3Request *request)
{
	return request->state == FLAKE_S3_ANSWERED || request->state == FLAKE_S3_FAILED;
}

bool
flake_s3_is_done(const FlakeS3Request *request)
{
	return request->state == FLAKE_S3_ANSWERED && request->outcome == FLAKE_S3_DONE;
}

bool
flake_s3_is_denied(FlakeS3Request *request)
{
	flake_s3_run_until_ended(request);
	return request->state == FLAKE_S3_FAILED && request->reply.status == 403;
}

static FlakeS3Outcome
await_answer(FlakeS3Request *request)
{
	flake_s3_run_until_ended(request);
	if (request->state == FLAKE_S3_FAILED)
		flake_s3_report_failure(request);
	return request->outcome;
}

/* Did an earlier attempt write the object, and only lose its answer? */
static bool
finds_own_object(FlakeS3Request *request)
{
	FlakeS3Request *head = flake_s3_head(request->client, request->call.key);
	bool is_own =
		await_answer(head) == FLAKE_S3_DONE && strcmp(head->reply.mark, request->call.mark) == 0;

	if (is_own)
		request->reply.object = head->reply.object;
	flake_s3_cancel(head);
	return is_own;
}

/* curl itself repeats a request whose kept connection breaks, so one attempt can be two. */
FlakeS3Outcome
flake_s3_await(FlakeS3Request *request)
{
	if (await_answer(request) != FLAKE_S3_DONE && request->call.mark[0] != '\0' &&
		finds_own_object(request))
		request->outcome = FLAKE_S3_DONE;
	if (request->outcome == FLAKE_S3_MISSING && request->call.operation == FLAKE_S3_COMPLETE_UPLOAD)
		flake_s3_report_failure(request);
	return request->outcome;
}

FlakeS3Outcome
flake_s3_finish(FlakeS3Request *request, FlakeS3Object *object)
{
	FlakeS3Outcome outcome = flake_s3_await(request);

	if (object != NULL)
		*object = request->reply.object;
	flake_s3_cancel(request);
	return outcome;
}

void
flake_s3_cancel(FlakeS3Request *request)
{
	MemoryContextDelete(request->context);
}

/* The client's own memory context may be on its way out. */
bool
flake_s3_try_calls(const FlakeS3Client *client, const FlakeS3Call *calls, int count)
{
	FlakeS3Client copy = *client;
	FlakeS3Request **requests;
	bool are_done;

	copy.context =
		AllocSetContextCreate(TopMemoryContext, "flake S3 clean-up", ALLOCSET_SMALL_SIZES);
	requests = MemoryContextAlloc(copy.context, sizeof(FlakeS3Request *) * count);
	for (int index = 0; index < count; index++)
		requests[index] = flake_s3_request(&copy, &calls[index]);
	are_done = flake_s3_run_briefly(requests, count);
	MemoryContextDelete(copy.context);
	return are_done;
}

bool
flake_s3_discard(FlakeS3Client *client, const char *const *keys, int count)
{
	FlakeS3Call *calls = MemoryContextAllocZero(TopMemoryContext, sizeof(FlakeS3Call) * count);
	bool are_gone;

	for (int index = 0; index < count; index++)
		calls[index] = (FlakeS3Call){FLAKE_S3_DELETE, keys[index]};
	are_gone = flake_s3_try_calls(client, calls, count);
	pfree(calls);
	return are_gone;
}
