/*
 * md5, sha224 and sha256, of eight strings at once: each has one lane of every word. For the short
 * strings that keys are made of, PostgreSQL spends most of its time on setting up a context.
 */
#include "postgres.h"

#include "common/md5.h"
#include "port/pg_bswap.h"

#include "src/scan/kernel/text.h"

#define LANES 8
#define ROUNDS 64
#define BLOCK_BYTES 64
#define BLOCK_WORDS 16
#define STATE_WORDS 8

/* A message is followed by this byte, by zeros, and at the end of a block by its length in bits. */
#define END_MARK 0x80

/* Beyond this the set-up matters little, and one long string would keep seven lanes waiting. */
#define LONGEST_STRING 2048

typedef uint32 Words __attribute__((vector_size(LANES * sizeof(uint32))));

#define ROTATE_LEFT(words, bits) ((words) << (bits) | (words) >> (32 - (bits)))
#define ROTATE_RIGHT(words, bits) ROTATE_LEFT(words, 32 - (bits))

typedef struct Algorithm
{
	bool is_sha; /* and so big-endian */
	int digest_words;
	uint32 initial[STATE_WORDS];
} Algorithm;

static const Algorithm md5_algorithm = {false, 4, {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}};
static const Algorithm sha224_algorithm = {true,
										   7,
										   {0xc1059ed8, 0x367cd507, 0x3070dd17, 0xf70e5939,
											0xffc00b31, 0x68581511, 0x64f98fa7, 0xbefa4fa4}};
static const Algorithm sha256_algorithm = {true,
										   8,
										   {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
											0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};

/* RFC 1321. */
static FLAKE_INLINE void
compress_md5(Words *state, const Words *block)
{
	static const uint32 sines[ROUNDS] = {
		0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613,
		0xfd469501, 0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193,
		0xa679438e, 0x49b40821, 0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d,
		0x02441453, 0xd8a1e681, 0xe7d3fbc8, 0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed,
		0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a, 0xfffa3942, 0x8771f681, 0x6d9d6122,
		0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70, 0x289b7ec6, 0xeaa127fa,
		0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665, 0xf4292244,
		0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
		0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb,
		0xeb86d391};
	static const int shifts[4][4] = {
		{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
	static const int first_word[4] = {0, 1, 5, 0};
	static const int word_step[4] = {1, 5, 3, 7};
	Words a = state[0];
	Words b = state[1];
	Words c = state[2];
	Words d = state[3];

#pragma GCC unroll 64
	for (int round = 0; round < ROUNDS; round++)
	{
		int pass = round / BLOCK_WORDS;
		Words sum =
			a + sines[round] + block[(first_word[pass] + word_step[pass] * round) % BLOCK_WORDS];

		if (pass == 0)
			sum += d ^ (b & (c ^ d));
		else if (pass == 1)
			sum += (b & d) | (c & ~d);
		else if (pass == 2)
			sum += b ^ (c ^ d);
		else
			sum += c ^ (b | ~d);
		a = d;
		d = c;
		c = b;
		b += ROTATE_LEFT(sum, shifts[pass][round % 4]);
	}
	state[0] = a;
	state[1] = b;
	state[2] = c;
	state[3] = d;
}

/* FIPS 180-4. The schedule of words overwrites the block. */
static FLAKE_INLINE void
compress_sha(Words *state, Words *block)
{
	static const uint32 cube_roots[ROUNDS] = {
		0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
		0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
		0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
		0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
		0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
		0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
		0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
		0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
		0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
		0xc67178f2};

	for (int pass = 0; pass < ROUNDS; pass += BLOCK_WORDS)
	{
#pragma GCC unroll 16
		for (int round = 0; round < BLOCK_WORDS; round++)
		{
			/* The words stay in place, and their names move on. */
#define NAMED(index) state[(BLOCK_WORDS + (index) -round) % STATE_WORDS]
			Words a = NAMED(0);
			Words e = NAMED(4);
			Words early = block[(round + 1) % BLOCK_WORDS];
			Words late = block[(round + 14) % BLOCK_WORDS];
			Words sum;

			if (pass > 0)
				block[round] += (ROTATE_RIGHT(early, 7) ^ ROTATE_RIGHT(early, 18) ^ early >> 3) +
								(ROTATE_RIGHT(late, 17) ^ ROTATE_RIGHT(late, 19) ^ late >> 10) +
								block[(round + 9) % BLOCK_WORDS];
			sum = NAMED(7) + cube_roots[pass + round] + block[round] +
				  (NAMED(6) ^ (e & (NAMED(5) ^ NAMED(6)))) +
				  (ROTATE_RIGHT(e, 6) ^ ROTATE_RIGHT(e, 11) ^ ROTATE_RIGHT(e, 25));
			NAMED(3) += sum;
			NAMED(7) = sum + ((a & NAMED(1)) | (NAMED(2) & (a | NAMED(1)))) +
					   (ROTATE_RIGHT(a, 2) ^ ROTATE_RIGHT(a, 13) ^ ROTATE_RIGHT(a, 22));
#undef NAMED
		}
	}
}

static FLAKE_INLINE uint32
block_count(FlakeString string)
{
	return (string.length + sizeof(uint64)) / BLOCK_BYTES + 1;
}

/* Puts one block of a string, with what follows its end, into a lane. */
static FLAKE_INLINE void
load_block(FlakeString string, uint32 number, bool is_big_endian, Words *block, int lane)
{
	uint32 offset = number * BLOCK_BYTES;
	char bytes[2 * BLOCK_BYTES];
	uint32 used = 0;

	if (offset < string.length)
	{
		used = Min(string.length - offset, BLOCK_BYTES);
		memcpy(bytes, string.data + offset, BLOCK_BYTES);
	}
	memset(bytes + used, 0, BLOCK_BYTES);
	if (offset <= string.length)
		bytes[used] = (char) END_MARK;
	for (int word = 0; word < BLOCK_WORDS; word++)
	{
		uint32 value = flake_load32(bytes + word * sizeof(uint32));

		block[word][lane] = is_big_endian ? pg_bswap32(value) : value;
	}
	if (number + 1 == block_count(string))
		block[BLOCK_WORDS - (is_big_endian ? 1 : 2)][lane] = string.length * BITS_PER_BYTE;
}

/* Writes the digests of up to LANES strings, one after the other. */
static FLAKE_INLINE void
digest_lanes(const Algorithm *algorithm, const FlakeString *strings, int count, uint32 *digests)
{
	Words state[STATE_WORDS];
	Words blocks = {0};
	uint32 most_blocks = 0;

	for (int word = 0; word < STATE_WORDS; word++)
		state[word] = (Words){0} + algorithm->initial[word];
	for (int lane = 0; lane < count; lane++)
	{
		blocks[lane] = block_count(strings[lane]);
		most_blocks = Max(most_blocks, blocks[lane]);
	}
	for (uint32 number = 0; number < most_blocks; number++)
	{
		Words unfinished = (Words) (blocks > number);
		Words block[BLOCK_WORDS];
		Words mixed[STATE_WORDS];

		for (int lane = 0; lane < LANES; lane++)
			load_block(strings[Min(lane, count - 1)], number, algorithm->is_sha, block, lane);
		memcpy(mixed, state, sizeof(state));
		if (algorithm->is_sha)
			compress_sha(mixed, block);
		else
			compress_md5(mixed, block);
		for (int word = 0; word < STATE_WORDS; word++)
			state[word] += mixed[word] & unfinished;
	}
	for (int lane = 0; lane < count; lane++)
		for (int word = 0; word < algorithm->digest_words; word++)
			*digests++ = algorithm->is_sha ? pg_bswap32(state[word][lane]) : state[word][lane];
}

static FLAKE_INLINE bool
digest_body(FlakeKernelCall *call, const Algorithm *algorithm)
{
	int count = call->count;
	Size words = algorithm->digest_words;
	const FlakeString *strings = call->args[0].strings;
	FlakeString *result = flake_result_strings(call);
	uint32 *digests = flake_arena_array(call->arena, uint32, count * words);

	for (int row = 0; row < count; row++)
	{
		if (strings[row].length > LONGEST_STRING)
			return false;
		result[row] = (FlakeString){(const char *) (digests + row * words), words * sizeof(uint32)};
	}
	for (int row = 0; row < count; row += LANES)
		digest_lanes(algorithm, strings + row, Min(count - row, LANES), digests + row * words);
	return true;
}

FLAKE_KERNEL(md5,
			 digest_body(call, &md5_algorithm) && flake_result_in_hex(call, call->result.strings))
FLAKE_KERNEL(sha224, digest_body(call, &sha224_algorithm))
FLAKE_KERNEL(sha256, digest_body(call, &sha256_algorithm))

/* OpenSSL refuses it in FIPS mode, and then the function must. */
static bool
is_md5_allowed(Oid collation)
{
	char digits[2 * MD5_DIGEST_LENGTH + 1];
	const char *problem;

	return pg_md5_hash("", 0, digits, &problem);
}

static const FlakeKernelEntry md5_entries[] = {{F_MD5_TEXT, md5}, {F_MD5_BYTEA, md5}};
static const FlakeKernelEntry sha_entries[] = {{F_SHA224, sha224}, {F_SHA256, sha256}};

const FlakeKernelFamily flake_md5_kernels = {md5_entries, lengthof(md5_entries), is_md5_allowed};
const FlakeKernelFamily flake_sha_kernels = {sha_entries, lengthof(sha_entries), NULL};
