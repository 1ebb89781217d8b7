/*
 * AES-256-GCM and HMAC-SHA-256 through OpenSSL.
 */
#include "postgres.h"

#ifdef FLAKE_HAVE_LIBCRYPTO
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#endif

#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "src/base/random.h"
#include "src/store/crypt/cipher.h"

#define NONCE_BYTES 12

#ifdef FLAKE_HAVE_LIBCRYPTO

struct FlakeCipher
{
	EVP_CIPHER_CTX *state;
	MemoryContextCallback cleanup;
};

bool
flake_has_cipher(void)
{
	return true;
}

static void
require_success(bool has_succeeded)
{
	const char *reason;

	if (likely(has_succeeded))
		return;
	reason = ERR_reason_error_string(ERR_get_error());
	ERR_clear_error();
	ereport(ERROR, (errcode(ERRCODE_SYSTEM_ERROR),
					errmsg("OpenSSL failed: %s", reason != NULL ? reason : "no reason given"),
					errhint("Its configuration must allow AES-256-GCM and HMAC-SHA-256.")));
}

void
flake_derive_key(const FlakeKey *key, const void *salt, Size length, FlakeKey *derived)
{
	require_success(HMAC(EVP_sha256(), key->bytes, FLAKE_KEY_BYTES, salt, length, derived->bytes,
						 NULL) != NULL);
}

static void
free_state(void *cipher)
{
	EVP_CIPHER_CTX_free(((FlakeCipher *) cipher)->state);
}

FlakeCipher *
flake_cipher_create(MemoryContext context)
{
	FlakeCipher *cipher = MemoryContextAlloc(context, sizeof(FlakeCipher));

	*cipher = (FlakeCipher){EVP_CIPHER_CTX_new(), {.func = free_state, .arg = cipher}};
	MemoryContextRegisterResetCallback(context, &cipher->cleanup);
	require_success(cipher->state != NULL &&
					EVP_CipherInit_ex(cipher->state, EVP_aes_256_gcm(), NULL, NULL, NULL, 1) == 1);
	return cipher;
}

void
flake_cipher_take_key(FlakeCipher *cipher, FlakeKey *key)
{
	int result = EVP_CipherInit_ex(cipher->state, NULL, NULL, key->bytes, NULL, -1);

	flake_wipe_key(key);
	require_success(result == 1);
}

static void
transform(FlakeCipher *cipher, bool seals, uint64 number, const FlakeBinding *binding,
		  const void *from, Size length, void *to)
{
	uint8 nonce[NONCE_BYTES] = {0};
	int done;

	Assert(length <= PG_INT32_MAX);
	number = pg_hton64(number);
	memcpy(nonce + NONCE_BYTES - sizeof(number), &number, sizeof(number));
	require_success(EVP_CipherInit_ex(cipher->state, NULL, NULL, NULL, nonce, seals) == 1);
	if (binding != NULL)
		require_success(EVP_CipherUpdate(cipher->state, NULL, &done, (const uint8 *) binding,
										 sizeof(FlakeBinding)) == 1);
	if (length > 0)
		require_success(EVP_CipherUpdate(cipher->state, to, &done, from, (int) length) == 1);
}

void
flake_cipher_seal(FlakeCipher *cipher, uint64 number, const FlakeBinding *binding,
				  const void *plain, Size length, void *sealed)
{
	uint8 *tag = (uint8 *) sealed + length;
	int done;

	transform(cipher, true, number, binding, plain, length, sealed);
	require_success(
		EVP_CipherFinal_ex(cipher->state, tag, &done) == 1 &&
		EVP_CIPHER_CTX_ctrl(cipher->state, EVP_CTRL_GCM_GET_TAG, FLAKE_TAG_BYTES, tag) == 1);
}

bool
flake_cipher_open(FlakeCipher *cipher, uint64 number, const FlakeBinding *binding,
				  const void *sealed, Size length, void *plain)
{
	uint8 tag[FLAKE_TAG_BYTES];
	int done;

	memcpy(tag, (const char *) sealed + length, sizeof(tag));
	transform(cipher, false, number, binding, sealed, length, plain);
	require_success(EVP_CIPHER_CTX_ctrl(cipher->state, EVP_CTRL_GCM_SET_TAG, sizeof(tag), tag) ==
					1);
	if (likely(EVP_CipherFinal_ex(cipher->state, tag, &done) == 1))
		return true;
	ERR_clear_error();
	memset(plain, 0, length);
	return false;
}

#else

bool
flake_has_cipher(void)
{
	return false;
}

void
flake_derive_key(const FlakeKey *key, const void *salt, Size length, FlakeKey *derived)
{
	flake_require_cipher();
}

FlakeCipher *
flake_cipher_create(MemoryContext context)
{
	flake_require_cipher();
	return NULL;
}

void
flake_cipher_take_key(FlakeCipher *cipher, FlakeKey *key)
{
	flake_require_cipher();
}

void
flake_cipher_seal(FlakeCipher *cipher, uint64 number, const FlakeBinding *binding,
				  const void *plain, Size length, void *sealed)
{
	flake_require_cipher();
}

bool
flake_cipher_open(FlakeCipher *cipher, uint64 number, const FlakeBinding *binding,
				  const void *sealed, Size length, void *plain)
{
	flake_require_cipher();
	return false;
}

#endif

void
flake_require_cipher(void)
{
	if (!flake_has_cipher())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("this build of flake cannot encrypt or decrypt"),
						errhint("Install libssl-dev or openssl-devel, and build flake again.")));
}

/* hex_decode() would quote a wrong digit in its error. */
bool
flake_key_from_hex(const char *digits, Size length, FlakeKey *key)
{
	if (length != 2 * sizeof(FlakeKey))
		return false;
	for (Size i = 0; i < length; i++)
		if (!isxdigit((unsigned char) digits[i]))
			return false;
	hex_decode(digits, length, (char *) key->bytes);
	return true;
}

static FlakeCipher *
cipher_of_box(const FlakeKey *key, const void *salt)
{
	static FlakeCipher *cipher;
	FlakeKey derived;

	if (cipher == NULL)
		cipher = flake_cipher_create(TopMemoryContext);
	flake_derive_key(key, salt, FLAKE_SALT_BYTES, &derived);
	flake_cipher_take_key(cipher, &derived);
	return cipher;
}

void
flake_box_seal(const FlakeKey *key, FlakeBinding binding, const void *plain, Size length, void *box)
{
	FlakeCipher *cipher;

	flake_random_bytes(box, FLAKE_SALT_BYTES);
	cipher = cipher_of_box(key, box);
	flake_cipher_seal(cipher, 0, &binding, plain, length, (char *) box + FLAKE_SALT_BYTES);
	flake_cipher_take_key(cipher, &(FlakeKey){0});
}

bool
flake_box_open(const FlakeKey *key, FlakeBinding binding, const void *box, Size length, void *plain)
{
	FlakeCipher *cipher = cipher_of_box(key, box);
	bool is_intact = flake_cipher_open(cipher, 0, &binding, (const char *) box + FLAKE_SALT_BYTES,
									   length, plain);

	flake_cipher_take_key(cipher, &(FlakeKey){0});
	return is_intact;
}
