/*
 * A file has a key of its own, from the client's and its header's random salt. A segment's nonce is
 * its number and whether it is the last, so none can be moved and no end can be cut off.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/random.h"
#include "src/load/file/encrypted.h"
#include "src/store/crypt/spill.h"

#define OPTION "encryption_key"
#define MAGIC "FLAKENC1"
#define SEGMENT_BYTES ((Size) 64 * 1024)
#define SEALED_BYTES (SEGMENT_BYTES + FLAKE_TAG_BYTES)

/* Up to so many segments are read at once. */
#define WINDOW_SEGMENTS 64

typedef struct Header
{
	char magic[sizeof(MAGIC) - 1];
	uint8 salt[32];
} Header;

typedef struct ClientKey
{
	FlakeKey key;
	MemoryContextCallback cleanup;
} ClientKey;

typedef struct Decrypted
{
	FlakeFile base;
	FlakeCipher *cipher;
	uint64 segment_count;

	/* The segments from "first" to "end", each opened in its place. */
	char *window;
	uint64 first;
	uint64 end;
} Decrypted;

struct FlakeSealer
{
	MemoryContext context;
	FlakeCipher *cipher;
	void (*append)(void *target, const void *bytes, Size length);
	void *target;
	uint64 number;
	Size filled;
	char segment[SEALED_BYTES];
};

const char *const flake_encryption_option_keys[] = {OPTION, NULL};

static void
wipe_key(void *key)
{
	flake_wipe_key(key);
}

static FlakeKey *
allocate_key(void)
{
	ClientKey *client = palloc(sizeof(ClientKey));

	client->cleanup = (MemoryContextCallback){.func = wipe_key, .arg = &client->key};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &client->cleanup);
	return &client->key;
}

const FlakeKey *
flake_option_client_key(FlakeFileOptions options)
{
	const JsonbValue *value = flake_option_value(options, OPTION);
	FlakeKey *key;

	if (value == NULL)
		return NULL;
	flake_require_cipher();
	key = allocate_key();
	if (value->type != jbvString ||
		!flake_key_from_hex(value->val.string.val, value->val.string.len, key))
		flake_option_refuse(OPTION, "a string of 64 hexadecimal digits");
	flake_seal_all_spills();
	return key;
}

const FlakeKey *
flake_random_file_key(void)
{
	FlakeKey *key = allocate_key();

	flake_random_bytes(key, sizeof(FlakeKey));
	return key;
}

static FlakeCipher *
cipher_of_file(MemoryContext context, const FlakeKey *key, const Header *header)
{
	FlakeCipher *cipher = flake_cipher_create(context);
	FlakeKey derived;

	flake_derive_key(key, header, sizeof(Header), &derived);
	flake_cipher_take_key(cipher, &derived);
	return cipher;
}

static uint64
nonce_of(uint64 number, bool is_last)
{
	return 2 * number + is_last;
}

/* Reading */

static void
report_failure(const FlakeFile *file)
{
	ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("could not decrypt file \"%s\"", file->name),
					errdetail("It was written under another key, or was altered or cut short."),
					errhint("Check the option \"" OPTION "\".")));
}

static void
fill_window(Decrypted *self, uint64 first, uint64 end)
{
	FlakeFile *stored = self->base.stored;
	uint64 start = sizeof(Header) + first * SEALED_BYTES;
	Size left = Min(stored->size - start, (end - first) * SEALED_BYTES);

	self->first = self->end = first;
	flake_file_read(stored, start, self->window, left);
	for (char *segment = self->window; self->end < end; self->end++, segment += SEALED_BYTES)
	{
		Size length = Min(left, SEALED_BYTES);

		CHECK_FOR_INTERRUPTS();
		if (!flake_cipher_open(self->cipher,
							   nonce_of(self->end, self->end == self->segment_count - 1), NULL,
							   segment, length - FLAKE_TAG_BYTES, segment))
			report_failure(stored);
		left -= length;
	}
}

static void
read_decrypted(FlakeFile *file, uint64 offset, void *buffer, Size length)
{
	Decrypted *self = (Decrypted *) file;
	uint64 end = (offset + length - 1) / SEGMENT_BYTES + 1;

	for (Size done = 0; done < length;)
	{
		uint64 number = (offset + done) / SEGMENT_BYTES;
		Size skipped = (offset + done) % SEGMENT_BYTES;
		Size part = Min(length - done, SEGMENT_BYTES - skipped);

		if (number < self->first || number >= self->end)
			fill_window(self, number, Min(end, number + WINDOW_SEGMENTS));
		memcpy((char *) buffer + done,
			   self->window + (number - self->first) * SEALED_BYTES + skipped, part);
		done += part;
	}
}

static void
close_decrypted(FlakeFile *file)
{
	flake_file_close(file->stored);
}

static void
check_decrypted(FlakeFile *file)
{
	flake_file_check_unchanged(file->stored);
}

static Header
read_header(FlakeFile *stored)
{
	Header header = {0};

	flake_file_read(stored, 0, &header, Min(stored->size, sizeof(header)));
	if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
						errmsg("file \"%s\" is not encrypted in flake's format", stored->name),
						errhint("Leave out the option \"" OPTION "\", or the file.")));
	if (stored->size < sizeof(header) + FLAKE_TAG_BYTES ||
		(stored->size - sizeof(header) - FLAKE_TAG_BYTES) % SEALED_BYTES > SEGMENT_BYTES)
		report_failure(stored);
	return header;
}

/* The last segment vouches for the key and the size, before any row is read. */
FlakeFile *
flake_file_decrypt(FlakeFile *stored, const FlakeKey *key)
{
	Header header = read_header(stored);
	uint64 sealed_bytes = stored->size - sizeof(header);
	uint64 count = (sealed_bytes + SEALED_BYTES - 1) / SEALED_BYTES;
	Decrypted *self = palloc(sizeof(Decrypted));

	*self = (Decrypted){.base = {.name = stored->name,
								 .size = sealed_bytes - count * FLAKE_TAG_BYTES,
								 .modified_at = stored->modified_at,
								 .stored = stored,
								 .read = read_decrypted,
								 .close = close_decrypted,
								 .check_unchanged = check_decrypted},
						.cipher = cipher_of_file(CurrentMemoryContext, key, &header),
						.segment_count = count,
						.window = palloc(Min(sealed_bytes, WINDOW_SEGMENTS * SEALED_BYTES))};
	fill_window(self, count - 1, count);
	return &self->base;
}

void
flake_refuse_encrypted_file(const FlakeFile *file, const char *head, Size length)
{
	if (length >= strlen(MAGIC) && memcmp(head, MAGIC, strlen(MAGIC)) == 0 && file->stored == NULL)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
						errmsg("file \"%s\" is encrypted", file->name),
						errhint("Give its key in the option \"" OPTION "\".")));
}

/* Writing */

FlakeSealer *
flake_sealer_begin(const FlakeKey *key, void (*append)(void *, const void *, Size), void *target)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake sealer", ALLOCSET_SMALL_SIZES);
	FlakeSealer *sealer = MemoryContextAllocZero(context, sizeof(FlakeSealer));
	Header header;

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	flake_random_bytes(header.salt, sizeof(header.salt));
	sealer->context = context;
	sealer->cipher = cipher_of_file(context, key, &header);
	sealer->append = append;
	sealer->target = target;
	append(target, &header, sizeof(header));
	return sealer;
}

static void
end_segment(FlakeSealer *sealer, bool is_last)
{
	flake_cipher_seal(sealer->cipher, nonce_of(sealer->number++, is_last), NULL, sealer->segment,
					  sealer->filled, sealer->segment);
	sealer->append(sealer->target, sealer->segment, sealer->filled + FLAKE_TAG_BYTES);
	sealer->filled = 0;
}

void
flake_sealer_write(FlakeSealer *sealer, const void *bytes, Size length)
{
	for (Size done = 0; done < length;)
	{
		Size part;

		if (sealer->filled == SEGMENT_BYTES)
			end_segment(sealer, false);
		part = Min(length - done, SEGMENT_BYTES - sealer->filled);
		memcpy(sealer->segment + sealer->filled, (const char *) bytes + done, part);
		sealer->filled += part;
		done += part;
	}
}

Size
flake_sealer_held_bytes(const FlakeSealer *sealer)
{
	return sealer->filled;
}

void
flake_sealer_finish(FlakeSealer *sealer)
{
	end_segment(sealer, true);
	MemoryContextDelete(sealer->context);
}
