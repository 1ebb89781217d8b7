/*
 * A key is ".flake-parts/EXPIRY-MACHINE-PID-NONCE". The object has the upload's key and its id,
 * each with a zero byte at its end.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "src/base/random.h"
#include "src/store/s3/machine.h"
#include "src/store/s3/reminder.h"
#include "src/store/s3/schedule.h"
#include "src/store/s3/transfer.h"

#define TOP ".flake-parts/"
#define MAX_REMINDER_BYTES 8192

typedef struct ReminderName
{
	uint64 expiry; /* in seconds since 1970 */
	uint64 machine;
	uint64 pid;
	uint64 nonce;
} ReminderName;

static char *
key_of(ReminderName name)
{
	return psprintf(TOP UINT64_FORMAT "-" UINT64_FORMAT "-" UINT64_FORMAT "-" UINT64_FORMAT,
					name.expiry, name.machine, name.pid, name.nonce);
}

char *
flake_s3_reminder_key(void)
{
	ReminderName name = {timestamptz_to_time_t(GetCurrentTimestamp() + FLAKE_S3_LONGEST_STATEMENT),
						 flake_s3_this_machine(), MyProcPid};

	flake_random_bytes(&name.nonce, sizeof(name.nonce));
	return key_of(name);
}

char *
flake_s3_upload_query(const char *upload_id)
{
	return psprintf("uploadId=%s", flake_s3_escape(upload_id));
}

bool
flake_s3_remind(FlakeS3Client *client, const char *reminder, const char *key, const char *upload_id)
{
	struct iovec pieces[] = {{pstrdup(key), strlen(key) + 1},
							 {pstrdup(upload_id), strlen(upload_id) + 1}};
	FlakeS3Request *request = flake_s3_put(client, reminder, pieces, lengthof(pieces), false);
	bool is_allowed = !flake_s3_is_denied(request);

	if (is_allowed)
		flake_s3_await(request);
	flake_s3_cancel(request);
	return is_allowed;
}

/* False also if flake would not have made this key. */
static bool
is_abandoned(const char *reminder)
{
	ReminderName name;
	uint64 *const numbers[] = {&name.expiry, &name.machine, &name.pid, &name.nonce};

	flake_s3_read_numbers(reminder + strlen(TOP), numbers, lengthof(numbers));
	if (strcmp(key_of(name), reminder) != 0)
		return false;
	return name.expiry < (uint64) timestamptz_to_time_t(GetCurrentTimestamp()) ||
		   (name.machine == flake_s3_this_machine() &&
			(name.pid == (uint64) MyProcPid || !IsBackendPid((int) name.pid)));
}

/* What another's upload has left must not fail this one. */
static bool
succeeds(FlakeS3Request *request)
{
	bool is_done;

	flake_s3_run_until_ended(request);
	is_done = flake_s3_is_done(request);
	flake_s3_cancel(request);
	return is_done;
}

/* Without an id, the request would be one to delete the file. */
static bool
abort_named_upload(FlakeS3Client *client, const char *content)
{
	const char *upload_id = content + strlen(content) + 1;

	return content[0] != '\0' && upload_id[0] != '\0' && !flake_s3_has_dot_part(content) &&
		   strlen(client->prefix) + strlen(content) <= FLAKE_S3_KEY_BYTES &&
		   succeeds(flake_s3_request(
			   client, &(FlakeS3Call){FLAKE_S3_DELETE, content, flake_s3_upload_query(upload_id)}));
}

static bool
visit_reminder(const char *reminder, const FlakeS3Object *object, void *argument)
{
	FlakeS3Client *client = argument;
	char *content;

	if (object->size == 0 || object->size > MAX_REMINDER_BYTES || !is_abandoned(reminder))
		return true;
	content = MemoryContextAllocZero(client->context, object->size + 2);
	if (succeeds(flake_s3_get(client, reminder, 0, object->size, content, NULL)) &&
		abort_named_upload(client, content))
		succeeds(flake_s3_delete(client, reminder));
	pfree(content);
	return true;
}

void
flake_s3_abort_abandoned(FlakeS3Client *client)
{
	flake_s3_list_if_allowed(client, TOP, visit_reminder, client);
}
