/*
 * Segments fill a ring of slots, so those of one chunk lie together. An index of hints finds them.
 * Nothing is locked: a slot's version is odd while it is written, and a reader compares it
 * afterwards.
 *
 * The memory is System V's, since the main segment cannot grow without preloading and a dynamic one
 * is a file. Linux lets processes attach to it after it has been marked for removal.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "src/base/define_setting.h"
#include "src/base/machine.h"
#include "src/base/random.h"
#include "src/store/crypt/opened.h"
#include "src/store/crypt/partition.h"

/* By default it takes at most this share of the memory that shared_buffers leave. */
#define SPARE_SHARE 4

#define BUCKET_HINTS 8
#define HINTS_PER_SLOT 4

/* A hint is a place in the ring's endless sequence, these bits of a name's hash, and a flag. */
#define PLACE_SHIFT 20
#define HASH_BITS ((UINT64CONST(1) << PLACE_SHIFT) - 2)
#define IS_KEPT 1 /* otherwise it was only offered, when the ring was at that place */

typedef struct Slot
{
	pg_atomic_uint64 version;
	FlakeSegmentName name;
} Slot;

/* All zero is its empty state. The hints, the slots and their bytes follow. */
typedef struct Ring
{
	uint64 token;
	pg_atomic_uint64 next_place;
} Ring;

/* In the main segment. */
typedef struct Address
{
	int id;
	uint64 token; /* tells it from a later owner of the id */
	uint64 slot_count;
} Address;

static int memory_kb = -1;

static Ring *ring;
static uint64 slot_count;
static pg_atomic_uint64 *hints;
static Slot *slots;
static char *contents;

#if defined(__linux__) && !defined(PG_HAVE_ATOMIC_U64_SIMULATION)

static Size
contents_offset(uint64 count)
{
	return TYPEALIGN(FLAKE_SEGMENT_BYTES,
					 PG_CACHE_LINE_SIZE + count * (HINTS_PER_SLOT * sizeof(*hints) + sizeof(Slot)));
}

static Size
total_bytes(uint64 count)
{
	return contents_offset(count) + count * FLAKE_SEGMENT_BYTES;
}

static Ring *
map_ring(int id)
{
	void *mapping = shmat(id, NULL, 0);

	return (intptr_t) mapping != -1 ? mapping : NULL;
}

static Ring *
find_ring(const Address *address)
{
	struct shmid_ds status;
	Ring *found;

	if (address->token == 0 || shmctl(address->id, IPC_STAT, &status) != 0 ||
		status.shm_perm.cuid != geteuid() || status.shm_segsz != total_bytes(address->slot_count))
		return NULL;
	found = map_ring(address->id);
	if (found == NULL || found->token == address->token)
		return found;
	shmdt(found);
	return NULL;
}

/* Pages are taken as they are filled, and a lack of them then gets a process killed. */
static uint64
default_bytes(void)
{
	uint64 buffers = (uint64) NBuffers * BLCKSZ;
	uint64 machine = flake_machine_memory();

	return machine > buffers ? Min(buffers, (machine - buffers) / SPARE_SHARE) : 0;
}

static Ring *
create_ring(Address *address, uint64 token)
{
	uint64 bytes = memory_kb < 0 ? default_bytes() : (uint64) memory_kb * 1024;
	uint64 count = Max(bytes / FLAKE_SEGMENT_BYTES / BUCKET_HINTS, 1) * BUCKET_HINTS;
	int id = shmget(IPC_PRIVATE, total_bytes(count), 0600);
	Ring *created = id >= 0 ? map_ring(id) : NULL;

	if (created == NULL)
		ereport(LOG,
				(errmsg("could not get memory for decrypted data: %m"),
				 errhint("Queries decrypt all that they read. Lower \"flake.decrypted_memory\".")));
	if (id >= 0)
		shmctl(id, IPC_RMID, NULL);
	if (created == NULL)
		return NULL;
	created->token = token;
	*address = (Address){id, token, count};
	return created;
}

static void
attach(void)
{
	Address *address;
	uint64 token;
	bool found;

	flake_random_bytes(&token, sizeof(token));
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	address = ShmemInitStruct("flake decrypted memory", sizeof(Address), &found);
	if (!found)
		*address = (Address){0};
	ring = find_ring(address);
	if (ring == NULL)
		ring = create_ring(address, token | 1);
	slot_count = address->slot_count;
	LWLockRelease(AddinShmemInitLock);
	if (ring == NULL)
		return;
	hints = (pg_atomic_uint64 *) ((char *) ring + PG_CACHE_LINE_SIZE);
	slots = (Slot *) (hints + slot_count * HINTS_PER_SLOT);
	contents = (char *) ring + contents_offset(slot_count);
	(void) madvise(ring, total_bytes(slot_count), MADV_DONTDUMP);
}

#else

static void
attach(void)
{
}

#endif

static bool
has_ring(void)
{
	static bool has_tried;

	if (memory_kb == 0)
		return false;
	if (!has_tried)
	{
		has_tried = true;
		attach();
	}
	return ring != NULL;
}

FlakeSegmentName
flake_segment_name(const FlakeSeal *seal, uint64 number, Size length)
{
	FlakeSegmentName name = {.number = (uint32) number, .length = (uint32) length};

	StaticAssertStmt(sizeof(name.salt) <= FLAKE_SALT_BYTES, "a box begins with its salt");
	memcpy(name.salt, seal->wrapped, sizeof(name.salt));
	return name;
}

/* The salt is random, so it serves as a hash. Adjacent segments get adjacent buckets. */
static uint64
hash_bits_of(FlakeSegmentName name)
{
	return (name.salt[1] + (uint64) 2 * name.number) & HASH_BITS;
}

/* Its own, or else the oldest in its bucket. */
static pg_atomic_uint64 *
hint_for(FlakeSegmentName name)
{
	uint64 buckets = slot_count * HINTS_PER_SLOT / BUCKET_HINTS;
	pg_atomic_uint64 *bucket = hints + (name.salt[0] + name.number) % buckets * BUCKET_HINTS;
	pg_atomic_uint64 *oldest = bucket;

	for (pg_atomic_uint64 *hint = bucket; hint < bucket + BUCKET_HINTS; hint++)
	{
		if ((pg_atomic_read_u64(hint) & HASH_BITS) == hash_bits_of(name))
			return hint;
		if (pg_atomic_read_u64(hint) < pg_atomic_read_u64(oldest))
			oldest = hint;
	}
	return oldest;
}

bool
flake_recall_segment(FlakeSegmentName name, char *plain)
{
	uint64 hint = has_ring() ? pg_atomic_read_u64(hint_for(name)) : 0;
	uint64 version;
	uint64 index;

	if ((hint & (HASH_BITS | IS_KEPT)) != (hash_bits_of(name) | IS_KEPT))
		return false;
	index = (hint >> PLACE_SHIFT) % slot_count;
	version = pg_atomic_read_u64(&slots[index].version);
	pg_read_barrier();
	if (version % 2 != 0 || memcmp(&slots[index].name, &name, sizeof(name)) != 0)
		return false;
	memcpy(plain, contents + index * FLAKE_SEGMENT_BYTES, name.length);
	pg_read_barrier();
	return pg_atomic_read_u64(&slots[index].version) == version;
}

/* Fresh memory costs more than decrypting, so what is read only once gets none. */
void
flake_offer_segment(FlakeSegmentName name, const char *plain)
{
	pg_atomic_uint64 *hint;
	uint64 version;
	uint64 place;
	Slot *slot;

	if (!has_ring())
		return;
	hint = hint_for(name);
	if ((pg_atomic_read_u64(hint) & HASH_BITS) != hash_bits_of(name))
	{
		place = pg_atomic_read_u64(&ring->next_place);
		pg_atomic_write_u64(hint, place << PLACE_SHIFT | hash_bits_of(name));
		return;
	}
	place = pg_atomic_fetch_add_u64(&ring->next_place, 1);
	slot = &slots[place % slot_count];
	version = pg_atomic_read_u64(&slot->version) / 2 * 2;
	if (!pg_atomic_compare_exchange_u64(&slot->version, &version, version + 1))
		return;
	slot->name = name;
	memcpy(contents + place % slot_count * FLAKE_SEGMENT_BYTES, plain, name.length);
	pg_atomic_fetch_add_u64(&slot->version, 1);
	pg_atomic_write_u64(hint, place << PLACE_SHIFT | hash_bits_of(name) | IS_KEPT);
}

void
flake_opened_init(void)
{
	DefineCustomIntVariable("flake.decrypted_memory",
							"Sets the shared memory for decrypted parts of encrypted tables.",
							"-1 means up to as much as shared_buffers, and 0 none.", &memory_kb, -1,
							-1, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
}
