/*
 * AES-256-GCM. Nothing else calls OpenSSL for it.
 */
#ifndef FLAKE_CIPHER_H
#define FLAKE_CIPHER_H

#define FLAKE_KEY_BYTES 32
#define FLAKE_TAG_BYTES 16
#define FLAKE_SALT_BYTES 24

/* What a box adds to its contents. */
#define FLAKE_BOX_BYTES (FLAKE_SALT_BYTES + FLAKE_TAG_BYTES)

typedef struct FlakeKey
{
	uint8 bytes[FLAKE_KEY_BYTES];
} FlakeKey;

/* These reach disk. */
typedef enum FlakePurpose
{
	FLAKE_FOR_KEY = 1,
	FLAKE_FOR_PARTITION_KEY = 2,
	FLAKE_FOR_SEGMENT = 3,
	FLAKE_FOR_HEADER = 4,
	FLAKE_FOR_CHANGES = 5,
	FLAKE_FOR_NOTE = 6,
	FLAKE_FOR_SPILL = 7
} FlakePurpose;

/* GCM's associated data. Sealed bytes open only under the binding that they were sealed with. */
typedef struct FlakeBinding
{
	uint64 purpose;
	uint64 ids[3];
} FlakeBinding;

typedef struct FlakeCipher FlakeCipher;

/* False in a build without OpenSSL, where the second raises an error. */
extern bool flake_has_cipher(void);
extern void flake_require_cipher(void);

/* HMAC-SHA-256. */
extern void flake_derive_key(const FlakeKey *key, const void *salt, Size length, FlakeKey *derived);

/* Reads exactly 64 hexadecimal digits. False for anything else. */
extern bool flake_key_from_hex(const char *digits, Size length, FlakeKey *key);

static inline void
flake_wipe_key(FlakeKey *key)
{
	explicit_bzero(key, sizeof(FlakeKey));
}

/* Its key is wiped when "context" is reset. */
extern FlakeCipher *flake_cipher_create(MemoryContext context);

/* Wipes the caller's copy. */
extern void flake_cipher_take_key(FlakeCipher *cipher, FlakeKey *key);

/*
 * Writes "length" bytes and a tag. The nonce is "number", which the caller must not repeat under
 * one key. "binding" may be NULL. "plain" and "sealed" are the same, or do not overlap.
 */
extern void flake_cipher_seal(FlakeCipher *cipher, uint64 number, const FlakeBinding *binding,
							  const void *plain, Size length, void *sealed);

/* "length" is without the tag. After false, "plain" holds zeros. */
extern bool flake_cipher_open(FlakeCipher *cipher, uint64 number, const FlakeBinding *binding,
							  const void *sealed, Size length, void *plain);

/*
 * A box is a random salt, and bytes that are sealed under a key derived from it. So any number of
 * processes and servers can use one key without keeping count. "length" is that of the contents.
 */
extern void flake_box_seal(const FlakeKey *key, FlakeBinding binding, const void *plain,
						   Size length, void *box);
extern bool flake_box_open(const FlakeKey *key, FlakeBinding binding, const void *box, Size length,
						   void *plain);

#endif
