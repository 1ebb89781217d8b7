/*
 * Sealing partitions. A key seals one partition once, so a segment's number can be its nonce.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/random.h"
#include "src/store/crypt/keys.h"
#include "src/store/crypt/partition.h"

/* A piece of an image counts its bytes in 32 bits. */
#define PIECE_SEGMENTS 1024

StaticAssertDecl(FLAKE_WRAPPED_BYTES == FLAKE_KEY_BYTES + FLAKE_BOX_BYTES, "a key in a box");

/* The part of an image that is not sealed yet. */
typedef struct Rest
{
	const FlakeString *next_piece;
	FlakeString piece;
} Rest;

static FlakeBinding
key_binding(const FlakeIdentity *identity)
{
	return (FlakeBinding){FLAKE_FOR_PARTITION_KEY, {identity->store_id, identity->partition_id}};
}

/* Returns where the next bytes are. They are copied to "room" if they span pieces. */
static const char *
take_bytes(Rest *rest, uint32 length, char *room)
{
	const char *whole = rest->piece.data;

	if (rest->piece.length >= length)
	{
		rest->piece = (FlakeString){whole + length, rest->piece.length - length};
		return whole;
	}
	for (uint32 done = 0; done < length;)
	{
		uint32 part;

		while (rest->piece.length == 0)
			rest->piece = *rest->next_piece++;
		part = Min(length - done, rest->piece.length);
		memcpy(room + done, rest->piece.data, part);
		rest->piece = (FlakeString){rest->piece.data + part, rest->piece.length - part};
		done += part;
	}
	return room;
}

static FlakeCipher *
cipher_with_new_key(const FlakeIdentity *identity, FlakeSeal *seal)
{
	FlakeCipher *cipher = flake_cipher_create(CurrentMemoryContext);
	FlakeKey key;

	flake_random_bytes(&key, sizeof(key));
	flake_seal_under(seal->key_id, key_binding(identity), &key, sizeof(key), seal->wrapped);
	flake_cipher_take_key(cipher, &key);
	return cipher;
}

FlakeImage
flake_seal_image(const FlakeImage *image, const FlakeIdentity *identity, uint64 key_id,
				 FlakeSeal *seal)
{
	uint64 segments = (image->bytes + FLAKE_SEGMENT_BYTES - 1) / FLAKE_SEGMENT_BYTES;
	FlakeImage sealed = {image->rows, image->bytes + segments * FLAKE_TAG_BYTES,
						 .pieces = palloc0((segments / PIECE_SEGMENTS + 1) * sizeof(FlakeString))};
	FlakeBinding binding = flake_segment_binding(identity, image->bytes);
	char *next = MemoryContextAllocHuge(CurrentMemoryContext, sealed.bytes);
	Rest rest = {image->pieces};
	FlakeCipher *cipher;

	seal->key_id = key_id;
	cipher = cipher_with_new_key(identity, seal);
	for (uint64 number = 0; number < segments; number++)
	{
		uint32 length = Min(image->bytes - number * FLAKE_SEGMENT_BYTES, FLAKE_SEGMENT_BYTES);

		CHECK_FOR_INTERRUPTS();
		if (number % PIECE_SEGMENTS == 0)
			sealed.pieces[sealed.piece_count++].data = next;
		flake_cipher_seal(cipher, number, &binding, take_bytes(&rest, length, next), length, next);
		sealed.pieces[sealed.piece_count - 1].length += length + FLAKE_TAG_BYTES;
		next += length + FLAKE_TAG_BYTES;
	}
	return sealed;
}

void
flake_unwrap_partition_key(FlakeCipher *cipher, const FlakeIdentity *identity,
						   const FlakeSeal *seal)
{
	FlakeKey key;

	if (!flake_open_under(seal->key_id, key_binding(identity), seal->wrapped, sizeof(key), &key))
		flake_damaged(identity, "a key in its catalog row that fails authentication");
	flake_cipher_take_key(cipher, &key);
}

bytea *
flake_seal_value(uint64 key_id, FlakeBinding binding, FlakeString plain)
{
	Size size = VARHDRSZ + FLAKE_BOX_BYTES + plain.length;
	bytea *sealed = palloc(size);

	SET_VARSIZE(sealed, size);
	flake_hold_key(key_id);
	flake_seal_under(key_id, binding, plain.data, plain.length, VARDATA(sealed));
	return sealed;
}

FlakeString
flake_open_value(uint64 key_id, FlakeBinding binding, FlakeString sealed)
{
	uint32 length = sealed.length - FLAKE_BOX_BYTES;
	char *plain;

	if (sealed.length < FLAKE_BOX_BYTES)
		return (FlakeString){0};
	plain = palloc0(length + FLAKE_PADDING);
	return flake_open_under(key_id, binding, sealed.data, length, plain)
			   ? (FlakeString){plain, length}
			   : (FlakeString){0};
}
