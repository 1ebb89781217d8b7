/*
 * Setting up curl's easy handle, and taking what it brings. Its callbacks raise no error.
 *
 * Before 8.x, curl signs the path and the query as they stand, does not hash a body that comes from
 * a callback, and signs a header that it is told to leave out. So the URL comes in its canonical
 * form, the hash comes in a header, and no header is empty.
 */
#include "postgres.h"

#ifdef FLAKE_HAVE_S3

#include <netdb.h>

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "src/store/s3/hosts.h"
#include "src/store/s3/library.h"
#include "src/store/s3/schedule.h"
#include "src/store/s3/transfer.h"

/* A page of a listing with the longest keys has half of this. */
#define MAX_BODY_BYTES ((Size) 8 * 1024 * 1024)

/* Below the size from which malloc maps fresh memory. */
#define BUFFER_BYTES (120L * 1024)

#define KEPT_AUTHORITIES_SECONDS 60L

typedef struct FlakeS3Transfer
{
	CURL *easy;
	bool has_failed_setup;
	struct curl_slist *headers;
	struct curl_slist *addresses;
	int piece; /* that is sent next */
	Size sent_of_piece;
	Size body_capacity;
	char error[CURL_ERROR_SIZE];
} Transfer;

#define set_option(transfer, option, value)                                                        \
	((transfer)->has_failed_setup |= flake_curl.easy_setopt((transfer)->easy, option, value) != 0)

static void
break_reply(FlakeS3Reply *reply, FlakeS3Break kind, const char *cause)
{
	reply->broken = kind;
	strlcpy(reply->cause, cause, sizeof(reply->cause));
}

static int
status_of(const Transfer *transfer)
{
	long status = 0;

	flake_curl.easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
	return (int) status;
}

/* Callbacks */

static size_t
send_body(char *buffer, size_t size, size_t count, void *argument)
{
	FlakeS3Request *request = argument;
	Transfer *transfer = request->transfer;
	Size filled = 0;

	while (filled < count && transfer->piece < request->call.piece_count)
	{
		const struct iovec *piece = &request->call.pieces[transfer->piece];
		Size bytes = Min(count - filled, piece->iov_len - transfer->sent_of_piece);

		if (bytes > 0)
			memcpy(buffer + filled, (const char *) piece->iov_base + transfer->sent_of_piece,
				   bytes);
		filled += bytes;
		transfer->sent_of_piece += bytes;
		if (transfer->sent_of_piece == piece->iov_len)
		{
			transfer->piece++;
			transfer->sent_of_piece = 0;
		}
	}
	request->has_progressed = true;
	return filled;
}

/* When a kept connection turns out to be closed. */
static int
rewind_body(void *argument, curl_off_t offset, int origin)
{
	Transfer *transfer = argument;

	transfer->piece = 0;
	transfer->sent_of_piece = 0;
	return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static bool
receive_range(FlakeS3Request *request, const char *bytes, Size count)
{
	FlakeS3Reply *reply = &request->reply;

	if (count > request->call.length - reply->received)
		return false;
	memcpy(request->call.buffer + reply->received, bytes, count);
	reply->received += count;
	return true;
}

static bool
receive_document(FlakeS3Request *request, const char *bytes, Size count)
{
	FlakeS3Reply *reply = &request->reply;
	Size needed = reply->body_bytes + count;

	if (needed > request->transfer->body_capacity)
	{
		char *grown = needed <= MAX_BODY_BYTES ? realloc(reply->body, 2 * needed) : NULL;

		if (grown == NULL)
			return false;
		reply->body = grown;
		request->transfer->body_capacity = 2 * needed;
	}
	memcpy(reply->body + reply->body_bytes, bytes, count);
	reply->body_bytes = needed;
	return true;
}

static size_t
receive_body(char *bytes, size_t size, size_t count, void *argument)
{
	FlakeS3Request *request = argument;
	bool is_range =
		request->call.operation == FLAKE_S3_GET && status_of(request->transfer) / 100 == 2;

	request->has_progressed = true;
	if (count == 0 || (is_range ? receive_range : receive_document)(request, bytes, count))
		return count;
	break_reply(&request->reply, FLAKE_S3_MALFORMED, "the reply is longer than it can be");
	return 0;
}

static int
forbid_resolver(void *state, void *reserved, void *argument)
{
	return 1;
}

/* Starting */

static void
add_line(Transfer *transfer, struct curl_slist **list, const char *line)
{
	struct curl_slist *longer = flake_curl.slist_append(*list, line);

	if (longer != NULL)
		*list = longer;
	transfer->has_failed_setup |= longer == NULL;
}

static void
add_header(Transfer *transfer, const char *name, const char *value)
{
	add_line(transfer, &transfer->headers, psprintf("%s: %s", name, value));
}

/*
 * Parsing the system's bundle takes far longer than a handshake. curl keeps the result for other
 * connections only if there is no directory besides, which repeats the bundle anyway.
 */
static void
set_authorities(Transfer *transfer, const char *ca_file)
{
	char *bundle = NULL;

	flake_curl.easy_getinfo(transfer->easy, CURLINFO_CAINFO, &bundle);
	if (ca_file != NULL)
		set_option(transfer, CURLOPT_CAINFO, ca_file);
	if (ca_file != NULL || bundle != NULL)
		(void) flake_curl.easy_setopt(transfer->easy, CURLOPT_CAPATH, NULL);
	(void) flake_curl.easy_setopt(transfer->easy, CURLOPT_CA_CACHE_TIMEOUT,
								  KEPT_AUTHORITIES_SECONDS);
}

static void
set_connection(Transfer *transfer, const FlakeS3Client *client)
{
	set_option(transfer, CURLOPT_PROTOCOLS_STR, "http,https");
	set_option(transfer, CURLOPT_PROXY, "");
	set_option(transfer, CURLOPT_NOSIGNAL, 1L);
	set_option(transfer, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
	set_option(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
	set_option(transfer, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
	set_option(transfer, CURLOPT_OPENSOCKETFUNCTION, flake_s3_open_socket);
	set_option(transfer, CURLOPT_CLOSESOCKETFUNCTION, flake_s3_close_socket);
	set_authorities(transfer, client->ca_file);
}

static bool
set_addresses(FlakeS3Request *request)
{
	const FlakeS3Client *client = request->client;
	Transfer *transfer = request->transfer;
	const char *addresses;
	int status;

	if (client->host[0] == '[')
		return true;
	status = flake_s3_look_up_host(client->host, &addresses);
	if (status != 0)
	{
		break_reply(&request->reply,
					status == EAI_NONAME ? FLAKE_S3_UNKNOWN_HOST : FLAKE_S3_UNREACHABLE,
					psprintf("could not resolve \"%s\": %s", client->host, gai_strerror(status)));
		return false;
	}
	add_line(transfer, &transfer->addresses,
			 psprintf("%s:%d:%s", client->host, client->port, addresses));
	set_option(transfer, CURLOPT_RESOLVE, transfer->addresses);
	set_option(transfer, CURLOPT_RESOLVER_START_FUNCTION, forbid_resolver);
	return true;
}

static void
set_signature(Transfer *transfer, const FlakeS3Request *request)
{
	const FlakeS3Client *client = request->client;

	if (client->access_key_id == NULL)
		return;
	set_option(transfer, CURLOPT_AWS_SIGV4, psprintf("aws:amz:%s:s3", client->region));
	set_option(transfer, CURLOPT_USERNAME, client->access_key_id);
	set_option(transfer, CURLOPT_PASSWORD, client->secret_access_key);
	add_header(transfer, "x-amz-content-sha256", request->payload_hash);
	if (client->session_token != NULL)
		add_header(transfer, "x-amz-security-token", client->session_token);
}

/* curl's own PUT would first wait for leave to send even a small body. */
static void
set_body(Transfer *transfer, FlakeS3Request *request, const char *method)
{
	const FlakeS3Call *call = &request->call;
	bool is_completion = call->operation == FLAKE_S3_COMPLETE_UPLOAD;

	set_option(transfer, CURLOPT_POST, 1L);
	set_option(transfer, CURLOPT_CUSTOMREQUEST, method);
	set_option(transfer, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) request->payload_bytes);
	set_option(transfer, CURLOPT_READFUNCTION, send_body);
	set_option(transfer, CURLOPT_READDATA, request);
	set_option(transfer, CURLOPT_SEEKFUNCTION, rewind_body);
	set_option(transfer, CURLOPT_SEEKDATA, transfer);
	add_header(transfer, "Content-Type",
			   is_completion ? "application/xml" : "application/octet-stream");
	if (call->only_if_absent && !request->client->lacks_conditional_writes)
		add_header(transfer, "If-None-Match", "*");
	if (call->mark[0] != '\0' && !is_completion)
		add_header(transfer, FLAKE_S3_MARK_HEADER, call->mark);
}

static void
set_operation(Transfer *transfer, FlakeS3Request *request)
{
	const FlakeS3Call *call = &request->call;

	switch (call->operation)
	{
		case FLAKE_S3_GET:
			add_header(transfer, "Range",
					   psprintf("bytes=" UINT64_FORMAT "-" UINT64_FORMAT, call->offset,
								call->offset + call->length - 1));
			if (call->etag != NULL)
				add_header(transfer, "If-Match", psprintf("\"%s\"", call->etag));
			break;
		case FLAKE_S3_HEAD:
			set_option(transfer, CURLOPT_NOBODY, 1L);
			break;
		case FLAKE_S3_DELETE:
			set_option(transfer, CURLOPT_CUSTOMREQUEST, "DELETE");
			break;
		case FLAKE_S3_LIST:
			break;
		case FLAKE_S3_PUT:
		case FLAKE_S3_PUT_PART:
			set_body(transfer, request, "PUT");
			break;
		case FLAKE_S3_BEGIN_UPLOAD:
		case FLAKE_S3_COMPLETE_UPLOAD:
			set_body(transfer, request, "POST");
			break;
	}
}

static void
set_request(Transfer *transfer, FlakeS3Request *request)
{
	set_option(transfer, CURLOPT_URL, request->url);
	set_option(transfer, CURLOPT_PATH_AS_IS, 1L);
	set_option(transfer, CURLOPT_USERAGENT, "flake");
	set_option(transfer, CURLOPT_FILETIME, 1L);
	set_option(transfer, CURLOPT_PRIVATE, request);
	set_option(transfer, CURLOPT_ERRORBUFFER, transfer->error);
	set_option(transfer, CURLOPT_WRITEFUNCTION, receive_body);
	set_option(transfer, CURLOPT_WRITEDATA, request);
	set_connection(transfer, request->client);
	set_signature(transfer, request);
	set_operation(transfer, request);
	set_option(transfer, CURLOPT_HTTPHEADER, transfer->headers);
}

bool
flake_s3_transfer_start(FlakeS3Request *request)
{
	MemoryContext caller = MemoryContextSwitchTo(request->context);
	Transfer *transfer;

	/* An error may have cut the last start short. */
	flake_s3_transfer_stop(request);
	transfer = request->transfer = palloc0(sizeof(Transfer));
	transfer->easy = flake_curl.easy_init();
	set_request(transfer, request);
	flake_curl.multi_setopt(flake_curl.multi, CURLMOPT_MAXCONNECTS, (long) flake_s3_connections);
	if (set_addresses(request) &&
		(transfer->has_failed_setup ||
		 flake_curl.multi_add_handle(flake_curl.multi, transfer->easy) != CURLM_OK))
		break_reply(&request->reply, FLAKE_S3_UNREACHABLE, "libcurl lacks memory or a feature");
	MemoryContextSwitchTo(caller);
	return request->reply.broken == FLAKE_S3_UNBROKEN;
}

void
flake_s3_transfer_stop(FlakeS3Request *request)
{
	Transfer *transfer = request->transfer;

	if (transfer == NULL)
		return;
	flake_curl.multi_remove_handle(flake_curl.multi, transfer->easy);
	flake_curl.easy_cleanup(transfer->easy);
	flake_curl.slist_free_all(transfer->headers);
	flake_curl.slist_free_all(transfer->addresses);
	request->transfer = NULL;
	pfree(transfer);
}

/* Ending */

/* It lasts until the next call. */
static const char *
header_of(const Transfer *transfer, const char *name)
{
	struct curl_header *header;

	if (flake_curl.easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
		return "";
	return header->value;
}

/* "bytes FIRST-LAST/SIZE" */
static void
read_range(FlakeS3Reply *reply, const char *text)
{
	uint64 *const numbers[] = {&reply->range_first, &reply->range_last, &reply->object.size};
	const char *const leads[] = {"bytes ", "-", "/"};

	for (int index = 0; index < (int) lengthof(numbers); index++)
	{
		char *end;

		if (strncmp(text, leads[index], strlen(leads[index])) != 0)
			return;
		*numbers[index] = strtou64(text + strlen(leads[index]), &end, 10);
		text = end;
	}
	reply->has_range = true;
}

static void
read_headers(FlakeS3Reply *reply, const Transfer *transfer)
{
	long seconds = strtol(header_of(transfer, "Retry-After"), NULL, 10);
	curl_off_t modified_at = -1;

	reply->status = status_of(transfer);
	reply->retry_after_ms = (int) Max(Min(seconds, SECS_PER_HOUR), 0) * 1000;
	reply->object.size = strtou64(header_of(transfer, "Content-Length"), NULL, 10);
	read_range(reply, header_of(transfer, "Content-Range"));
	flake_curl.easy_getinfo(transfer->easy, CURLINFO_FILETIME_T, &modified_at);
	reply->object.modified_at = time_t_to_timestamptz(Min(Max(modified_at, 0), PG_UINT32_MAX));
	flake_s3_set_etag(&reply->object, header_of(transfer, "ETag"));
	strlcpy(reply->region, header_of(transfer, "x-amz-bucket-region"), sizeof(reply->region));
	strlcpy(reply->request_id, header_of(transfer, "x-amz-request-id"), sizeof(reply->request_id));
	strlcpy(reply->mark, header_of(transfer, FLAKE_S3_MARK_HEADER), sizeof(reply->mark));
}

static FlakeS3Break
break_of(CURLcode code)
{
	switch (code)
	{
		case CURLE_COULDNT_CONNECT:
		case CURLE_SSL_CONNECT_ERROR:
			return FLAKE_S3_UNREACHABLE;
		case CURLE_COULDNT_RESOLVE_HOST:
		case CURLE_URL_MALFORMAT:
			return FLAKE_S3_UNKNOWN_HOST;
		case CURLE_PEER_FAILED_VERIFICATION:
		case CURLE_SSL_CACERT_BADFILE:
			return FLAKE_S3_UNTRUSTED;
		case CURLE_UNSUPPORTED_PROTOCOL:
		case CURLE_WEIRD_SERVER_REPLY:
			return FLAKE_S3_MALFORMED;
		default:
			return FLAKE_S3_INTERRUPTED;
	}
}

FlakeS3Request *
flake_s3_next_ended_transfer(void)
{
	int left;
	const CURLMsg *message = flake_curl.multi_info_read(flake_curl.multi, &left);
	FlakeS3Request *request;
	const char *cause;

	if (message == NULL)
		return NULL;
	flake_curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
	read_headers(&request->reply, request->transfer);
	cause = request->transfer->error;
	if (message->data.result != CURLE_OK && request->reply.broken == FLAKE_S3_UNBROKEN)
		break_reply(&request->reply, break_of(message->data.result),
					cause[0] != '\0' ? cause : flake_curl.easy_strerror(message->data.result));
	if (request->reply.broken == FLAKE_S3_UNREACHABLE)
		flake_s3_doubt_host(request->client->host);
	return request;
}

#endif
