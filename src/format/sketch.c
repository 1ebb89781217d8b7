/*
 * Storing and estimating HyperLogLog sketches.
 *
 * The dense section holds four bits a register, above the least register. The sparse section lists
 * the registers that those cannot hold; a sketch of few values has only that list.
 */
#include "postgres.h"

#include "src/format/sketch.h"

#define NIBBLE_MAX 15
#define DENSE_BYTES (1 + FLAKE_SKETCH_REGISTERS / 2)

/* Returns the greatest rank that it could hold. */
static int
write_dense(const FlakeSketch *sketch, FlakeOutput *buffer)
{
	Size start = flake_open_section(buffer, FLAKE_SECTION_SKETCH_DENSE);
	uint8 base = PG_UINT8_MAX;

	for (int index = 0; index < FLAKE_SKETCH_REGISTERS; index++)
		base = Min(base, sketch->registers[index]);
	flake_put_byte(buffer, base);
	for (int index = 0; index < FLAKE_SKETCH_REGISTERS; index += 2)
		flake_put_byte(buffer, Min(sketch->registers[index] - base, NIBBLE_MAX) |
								   Min(sketch->registers[index + 1] - base, NIBBLE_MAX) << 4);
	flake_close_string(buffer, start);
	return base + NIBBLE_MAX;
}

static int
count_above(const FlakeSketch *sketch, uint8 rank)
{
	uint16 count = 0;

	for (int index = 0; index < FLAKE_SKETCH_REGISTERS; index++)
		count += sketch->registers[index] > rank;
	return count;
}

void
flake_sketch_write(const FlakeSketch *sketch, FlakeOutput *buffer)
{
	int covered = 2 * count_above(sketch, 0) > DENSE_BYTES ? write_dense(sketch, buffer) : 0;
	int remaining = count_above(sketch, covered);
	Size start;

	if (remaining == 0)
		return;
	start = flake_open_section(buffer, FLAKE_SECTION_SKETCH_SPARSE);
	for (int index = 0; remaining > 0; index++)
	{
		if (sketch->registers[index] <= covered)
			continue;
		flake_put_byte(buffer, index);
		flake_put_byte(buffer, sketch->registers[index]);
		remaining--;
	}
	flake_close_string(buffer, start);
}

bool
flake_sketch_is_valid(FlakeString dense, FlakeString sparse)
{
	return (dense.length == 0 || dense.length == DENSE_BYTES) && sparse.length % 2 == 0;
}

static inline void
raise_register(FlakeSketch *sketch, Size index, uint8 rank)
{
	sketch->registers[index] = Max(sketch->registers[index], rank);
}

void
flake_sketch_merge(FlakeSketch *sketch, FlakeString dense, FlakeString sparse)
{
	if (dense.length > 0)
	{
		uint8 bytes[DENSE_BYTES];

		memcpy(bytes, dense.data, DENSE_BYTES);
		for (Size pair = 0; pair < FLAKE_SKETCH_REGISTERS / 2; pair++)
		{
			raise_register(sketch, 2 * pair, bytes[0] + (bytes[1 + pair] & NIBBLE_MAX));
			raise_register(sketch, 2 * pair + 1, bytes[0] + (bytes[1 + pair] >> 4));
		}
	}
	for (uint32 at = 0; at < sparse.length; at += 2)
		raise_register(sketch, (uint8) sparse.data[at], (uint8) sparse.data[at + 1]);
}

double
flake_sketch_estimate(const FlakeSketch *sketch)
{
	const double registers = FLAKE_SKETCH_REGISTERS;
	int empty = FLAKE_SKETCH_REGISTERS - count_above(sketch, 0);
	double sum = 0;
	double estimate;

	for (int index = 0; index < FLAKE_SKETCH_REGISTERS; index++)
		sum += 1.0 / (double) ((int64) 1 << Min(sketch->registers[index], 62));
	estimate = 0.7213 / (1 + 1.079 / registers) * registers * registers / sum;

	/* While many registers are empty, their number says more than the ranks do. */
	if (estimate <= 2.5 * registers && empty > 0)
		return registers * log(registers / empty);
	return estimate;
}
