/*
 * A search for merging, where the answer is mostly near and sometimes very far.
 */
#ifndef FLAKE_GALLOP_H
#define FLAKE_GALLOP_H

#define FLAKE_SINGLE_STEPS 4

/* The first index from "first" on for which "holds" is false, as it is from there up to "end". */
static inline uint32
flake_gallop(bool (*holds)(const void *state, uint32 index), const void *state, uint32 first,
			 uint32 end)
{
	uint32 start = first;

	while (first < end)
	{
		uint32 step = first - start < FLAKE_SINGLE_STEPS ? 0 : first - start;
		uint32 probe = first + Min(step, end - first - 1);

		if (!holds(state, probe))
		{
			end = probe;
			break;
		}
		first = probe + 1;
	}
	while (first < end)
	{
		uint32 middle = first + (end - first) / 2;

		if (holds(state, middle))
			first = middle + 1;
		else
			end = middle;
	}
	return first;
}

#endif
