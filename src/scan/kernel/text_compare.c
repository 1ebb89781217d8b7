/*
 * Comparisons of text, char(n), bytea and uuid.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"

#include "src/base/collation.h"
#include "src/scan/kernel/compare.h"
#include "src/scan/kernel/text.h"

/* "padded" is for char(n), whose trailing blanks do not count. */
static FLAKE_INLINE FlakeString
string_at(const FlakeString *strings, int row, bool padded)
{
	return padded ? flake_string_unpadded(strings[row]) : strings[row];
}

/* Has no branch on the data unless it is padded, and then only for rows that start alike. */
static FLAKE_INLINE void
equal_to_short_constant(FlakeKernelCall *call, const FlakeString *strings, FlakeString constant,
						bool padded)
{
	int count = call->count;
	int64 negated = call->variant != FLAKE_EQUAL;
	FlakeTextLanes bytes = flake_load_chunk(constant.data);
	uint32 significant = flake_first_bytes(constant.length);
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
	{
		uint32 same = flake_chunk_mask(flake_load_chunk(strings[row].data) == bytes);
		bool starts_alike = (~same & significant) == 0;
		uint32 length = string_at(strings, row, padded && starts_alike).length;

		result[row] = (starts_alike & (length == constant.length)) ^ negated;
	}
}

static FLAKE_INLINE bool
equality_body(FlakeKernelCall *call, bool padded)
{
	int constant_arg = call->args[0].constant ? 0 : 1;
	const FlakeString *left = call->args[1 - constant_arg].strings;
	const FlakeString *right = call->args[constant_arg].strings;
	FlakeString constant = string_at(right, 0, padded);
	int64 negated = call->variant != FLAKE_EQUAL;
	int64 *restrict result;

	if (call->args[constant_arg].constant && constant.length <= FLAKE_CHUNK_BYTES)
	{
		equal_to_short_constant(call, left, constant, padded);
		return true;
	}
	result = flake_result_ints(call);
	for (int row = 0; row < call->count; row++)
	{
		FlakeString first = string_at(left, row, padded);
		FlakeString second = string_at(right, row, padded);

		result[row] = (first.length == second.length &&
					   flake_bytes_equal(first.data, second.data, first.length)) ^
					  negated;
	}
	return true;
}

/* The first eight bytes, filled up with zeros, as a number that sorts like them. */
static FLAKE_INLINE uint64
sort_prefix(FlakeString string)
{
	uint32 half_bits = Min(string.length, sizeof(uint64)) * (BITS_PER_BYTE / 2);

	return pg_bswap64(flake_load64(string.data)) & ~(PG_UINT64_MAX >> half_bits >> half_bits);
}

static FLAKE_INLINE bool
ordering_body(FlakeKernelCall *call, bool padded)
{
	int count = call->count;
	int outcomes = call->variant;
	const FlakeString *left = call->args[0].strings;
	const FlakeString *right = call->args[1].strings;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
	{
		FlakeString first = string_at(left, row, padded);
		FlakeString second = string_at(right, row, padded);
		uint64 first_prefix = sort_prefix(first);
		uint64 second_prefix = sort_prefix(second);
		int order = (first_prefix > second_prefix) - (first_prefix < second_prefix);

		if (first_prefix == second_prefix)
			order = flake_string_compare(first, second);
		result[row] = flake_outcome_in(outcomes, order < 0, 0 < order);
	}
	return true;
}

static bool
collate_body(FlakeKernelCall *call, bool padded)
{
	int64 *result = flake_result_ints(call);

	for (int row = 0; row < call->count; row++)
	{
		int order = 0;

		CHECK_FOR_INTERRUPTS();
		if (!flake_vector_is_null(&call->result, row))
			order = flake_collation_compare(string_at(call->args[0].strings, row, padded),
											string_at(call->args[1].strings, row, padded),
											call->collation);
		result[row] = flake_outcome_in(call->variant, order < 0, 0 < order);
	}
	return true;
}

FLAKE_KERNEL(equality, equality_body(call, false))
FLAKE_KERNEL(padded_equality, equality_body(call, true))
FLAKE_KERNEL(ordering, ordering_body(call, false))
FLAKE_KERNEL(padded_ordering, ordering_body(call, true))
FLAKE_KERNEL(collate, collate_body(call, false))
FLAKE_KERNEL(padded_collate, collate_body(call, true))

static const FlakeKernelEntry binary_entries[] = {
	FLAKE_EQUALITIES(F_BYTEA, , equality, NULL),		FLAKE_ORDERINGS(F_BYTEA, , ordering, NULL),
	FLAKE_EQUALITIES(F_UUID_, , equality, NULL),		FLAKE_ORDERINGS(F_UUID_, , ordering, NULL),
	FLAKE_ORDERINGS(F_TEXT_PATTERN_, , ordering, NULL),
};

static const FlakeKernelEntry equality_entries[] = {
	FLAKE_EQUALITIES(F_TEXT, , equality, NULL),
	FLAKE_EQUALITIES(F_BPCHAR, , padded_equality, NULL),
};

static const FlakeKernelEntry ordering_entries[] = {
	FLAKE_ORDERINGS(F_TEXT_, , ordering, NULL),
	FLAKE_ORDERINGS(F_BPCHAR, , padded_ordering, NULL),
};

static const FlakeKernelEntry collated_entries[] = {
	FLAKE_EQUALITIES(F_TEXT, , collate, NULL),
	FLAKE_ORDERINGS(F_TEXT_, , collate, NULL),
	FLAKE_COMPARISONS(F_BPCHAR, , padded_collate, NULL),
};

static bool
is_known(Oid collation)
{
	return OidIsValid(collation);
}

const FlakeKernelFamily flake_binary_comparison_kernels = {binary_entries, lengthof(binary_entries),
														   NULL};
const FlakeKernelFamily flake_text_equality_kernels = {equality_entries, lengthof(equality_entries),
													   flake_collation_equals_bytewise};
const FlakeKernelFamily flake_text_ordering_kernels = {ordering_entries, lengthof(ordering_entries),
													   flake_collation_sorts_bytewise};
const FlakeKernelFamily flake_collated_kernels = {collated_entries, lengthof(collated_entries),
												  is_known};
