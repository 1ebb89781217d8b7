/*
 * Each process derives a key of its own from the server's and a random salt, and counts its nonces.
 * Sealed bytes begin with both, so that any process can open them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/random.h"
#include "src/store/crypt/keys.h"
#include "src/store/crypt/root.h"
#include "src/store/crypt/spill.h"

#define PIECE_BYTES ((Size) 64 * 1024)

typedef struct Prefix
{
	uint64 salt[2];
	uint64 nonce;
} Prefix;

StaticAssertDecl(FLAKE_SPILL_BYTES == sizeof(Prefix) + FLAKE_TAG_BYTES, "a prefix and a tag");

typedef struct Salted
{
	FlakeCipher *cipher;
	bool has_key;
	Prefix prefix;
} Salted;

static bool seals_all;
static char piece[PIECE_BYTES + FLAKE_SPILL_BYTES];

void
flake_seal_all_spills(void)
{
	seals_all = true;
}

uint64
flake_spill_id(void)
{
	static uint32 count;

	if (!seals_all && !flake_has_used_keys() && !(flake_has_root_command() && flake_has_cipher()))
		return 0;
	return (uint64) MyProcPid << 32 | count++;
}

static void
derive(Salted *salted)
{
	FlakeKey transient;
	FlakeKey key;

	salted->has_key = false;
	if (salted->cipher == NULL)
		salted->cipher = flake_cipher_create(TopMemoryContext);
	flake_transient_key(&transient);
	flake_derive_key(&transient, salted->prefix.salt, sizeof(salted->prefix.salt), &key);
	flake_wipe_key(&transient);
	flake_cipher_take_key(salted->cipher, &key);
	salted->has_key = true;
}

static FlakeBinding
binding_of(FlakeSpillPlace place)
{
	return (FlakeBinding){FLAKE_FOR_SPILL, {place.file, place.message, place.offset}};
}

void
flake_seal_spill(FlakeSpillPlace place, const void *plain, Size length, void *sealed)
{
	static Salted own;
	FlakeBinding binding = binding_of(place);

	if (!own.has_key)
	{
		flake_random_bytes(own.prefix.salt, sizeof(own.prefix.salt));
		derive(&own);
	}
	own.prefix.nonce++;
	memcpy(sealed, &own.prefix, sizeof(Prefix));
	flake_cipher_seal(own.cipher, own.prefix.nonce, &binding, plain, length,
					  (char *) sealed + sizeof(Prefix));
}

void
flake_open_spill(FlakeSpillPlace place, const void *sealed, Size length, void *plain)
{
	static Salted last;
	FlakeBinding binding = binding_of(place);
	bool has_key = last.has_key && memcmp(last.prefix.salt, sealed, sizeof(last.prefix.salt)) == 0;

	memcpy(&last.prefix, sealed, sizeof(Prefix));
	if (!has_key)
		derive(&last);
	if (!flake_cipher_open(last.cipher, last.prefix.nonce, &binding,
						   (const char *) sealed + sizeof(Prefix), length, plain))
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("temporary file does not hold what was written to it"),
						errhint("Check the disk of the temporary tablespace.")));
}

/* One of the two is set. */
typedef struct Medium
{
	BufFile *shared;
	FlakeTempFile *own;
	uint64 *offset; /* at which that is read */
} Medium;

static void
put(Medium medium, const void *bytes, Size length)
{
	if (medium.shared != NULL)
		BufFileWrite(medium.shared, unconstify(void *, bytes), length);
	else
		flake_temp_append(medium.own, bytes, length);
}

static bool
get(Medium medium, void *bytes, Size length)
{
	if (medium.offset == NULL)
		return BufFileRead(medium.shared, bytes, length) == length;
	flake_temp_read(medium.own, *medium.offset, bytes, length);
	*medium.offset += length;
	return true;
}

static void
write_message(Medium medium, uint64 id, uint64 message, const void *bytes, Size length)
{
	if (id == 0)
		put(medium, bytes, length);
	for (Size done = 0; id != 0 && done < length; done += PIECE_BYTES)
	{
		Size part = Min(length - done, PIECE_BYTES);

		CHECK_FOR_INTERRUPTS();
		flake_seal_spill((FlakeSpillPlace){id, message, done}, (const char *) bytes + done, part,
						 piece);
		put(medium, piece, part + FLAKE_SPILL_BYTES);
	}
}

static bool
read_message(Medium medium, uint64 id, uint64 message, void *bytes, Size length)
{
	if (id == 0)
		return get(medium, bytes, length);
	for (Size done = 0; done < length; done += PIECE_BYTES)
	{
		Size part = Min(length - done, PIECE_BYTES);

		CHECK_FOR_INTERRUPTS();
		if (!get(medium, piece, part + FLAKE_SPILL_BYTES))
			return false;
		flake_open_spill((FlakeSpillPlace){id, message, done}, piece, part, (char *) bytes + done);
	}
	return true;
}

void
flake_write_spill(BufFile *file, uint64 id, uint64 message, const void *bytes, Size length)
{
	write_message((Medium){file}, id, message, bytes, length);
}

bool
flake_read_spill(BufFile *file, uint64 id, uint64 message, void *bytes, Size length)
{
	return read_message((Medium){file}, id, message, bytes, length);
}

void
flake_append_spill(FlakeTempFile *file, uint64 id, uint64 message, const void *bytes, Size length)
{
	write_message((Medium){NULL, file}, id, message, bytes, length);
}

void
flake_read_spill_at(FlakeTempFile *file, uint64 *offset, uint64 id, uint64 message, void *bytes,
					Size length)
{
	read_message((Medium){NULL, file, offset}, id, message, bytes, length);
}
