/*
 * encode(bytes, 'hex'), which is how hash keys are shown.
 */
#include "postgres.h"

#include "src/scan/kernel/text.h"

#define FORMAT "hex"

typedef uint8 ByteLanes __attribute__((vector_size(FLAKE_CHUNK_BYTES / 2)));
typedef int16 PairLanes __attribute__((vector_size(FLAKE_CHUNK_BYTES)));

/* Writes a chunk of digits for half a chunk of bytes. */
static inline void
write_digits(char *to, const char *from)
{
	ByteLanes bytes;
	PairLanes pairs;
	FlakeTextLanes digits;

	memcpy(&bytes, from, sizeof(bytes));
	pairs = __builtin_convertvector(bytes, PairLanes);
	digits = (FlakeTextLanes) (pairs >> 4 | (pairs & 0xF) << BITS_PER_BYTE);
	digits += '0' + ((digits > 9) & ('a' - '0' - 10));
	memcpy(to, &digits, sizeof(digits));
}

bool
flake_result_in_hex(FlakeKernelCall *call, const FlakeString *strings)
{
	FlakeString *result = flake_result_strings(call);
	char *next = flake_result_bytes(call, 2 * flake_total_length(strings, call->count));

	if (next == NULL)
		return false;
	for (int row = 0; row < call->count; row++)
	{
		for (Size done = 0; done < strings[row].length; done += sizeof(ByteLanes))
			write_digits(next + 2 * done, strings[row].data + done);
		result[row] = (FlakeString){next, 2 * strings[row].length};
		next += result[row].length;
	}
	return true;
}

static bool
encode(FlakeKernelCall *call)
{
	FlakeString format = call->args[1].strings[0];

	return call->args[1].constant && format.length == strlen(FORMAT) &&
		   pg_strncasecmp(format.data, FORMAT, format.length) == 0 &&
		   flake_result_in_hex(call, call->args[0].strings);
}

static const FlakeKernelEntry entries[] = {{F_ENCODE, encode}};

const FlakeKernelFamily flake_hex_kernels = {entries, lengthof(entries), NULL};
