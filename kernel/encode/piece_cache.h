// Remembers what the pieces of text seen so far came to, within a limit in bytes.
#pragma once

#include <span>

#include "core/stage.h"
#include "vector/keys.h"

namespace tokenloom {

class PieceCache {
 public:
  // Longer pieces seldom come twice.
  static constexpr u32 kLongestPiece = 128;
  // Pieces are hashed this many at a time, so that their slots arrive before they are read.
  static constexpr u32 kBatch = 256;

  // Two slots share a cache line and are probed together. The top four bits of the key hold the
  // count of values in the slot itself, or kSpilled: then the values are in the arena, followed by
  // the piece if it is too long for a key.
  struct alignas(32) Slot {
    Key key;
    union {
      u16 narrow[8];
      u32 wide[4];
      struct {
        u32 offset, count;
      } spill;
    };

    u32 count() const { return reinterpret_cast<const u8*>(&key)[15] >> 4; }
  };
  static constexpr u64 kSpilled = 8;

  struct Probe {
    Key key;
    u32 hash;
  };

  // With `narrow`, every value fits 16 bits, and more of them fit a slot.
  PieceCache(size_t limit, bool narrow);

  bool narrow() const { return narrow_; }
  size_t bytes_used() const { return slot_count() * sizeof(Slot) + arena_used_ * sizeof(u32); }

  // Hashes at most kBatch pieces and starts to fetch their slots.
  void prepare(const Text& text, const Pieces& pieces, Probe* probes) const;

  // Valid until the next `insert`.
  struct View {
    const Slot* slots;
    u32 mask;

    // The slot in the key's first line that is likelier to hold it. It is chosen without a
    // branch, since that cannot be predicted.
    const Slot& likely_slot(const Probe& probe) const {
      const Slot* line = slots + (probe.hash & mask);
      return line[!answers(line[0], probe.key)];
    }
  };
  View view() const { return {slots_, mask_}; }

  // Whether the slot is this key's and has its values in itself.
  static bool answers(const Slot& slot, const Key& key) {
    return !keys_differ(slot.key, key, ~(u64{7} << 60));
  }

  // Starts to fetch what `find` will read beyond the first line.
  void prefetch_rest(const Probe& probe) const {
    const Slot* line = slots_ + (probe.hash & mask_);
    const Slot& slot = line[line[0].key.low != probe.key.low];
    // As a number, since the slot may hold no offset, and there may be no arena.
    const uintptr_t spilled =
        reinterpret_cast<uintptr_t>(arena()) + sizeof(u32) * slot.spill.offset;
    const uintptr_t found = -uintptr_t{slot.key.low == probe.key.low};
    __builtin_prefetch(reinterpret_cast<void*>((spilled & found) |
                                               (reinterpret_cast<uintptr_t>(line + 2) & ~found)));
    __builtin_prefetch(reinterpret_cast<void*>(((spilled + 63) & found) |
                                               (reinterpret_cast<uintptr_t>(line) & ~found)));
  }

  // Appends the piece's values to `out` if it is known.
  bool find(const Text& piece, const Probe& probe, Buffer<u32>& out);
  // Does nothing if the key is there already.
  void insert(const Text& piece, const Probe& probe, std::span<const u32> values);

  // Gives an empty cache each key's position as its value, unless that is flagged in `left_out`.
  void seed(std::span<const Key> keys, const u8* left_out);

  // Writes 8 words at most, the first of which are the values in the slot.
  template <bool kNarrow>
  static void unpack(const Slot& slot, u32* out) {
    using Halves = u16 __attribute__((vector_size(16)));
    const Halves values = load<Halves>(slot.narrow), zeros = {};
    if constexpr (kNarrow) {
      store(out, __builtin_shufflevector(values, zeros, 0, 8, 1, 9, 2, 10, 3, 11));
      store(out + 4, __builtin_shufflevector(values, zeros, 4, 12, 5, 13, 6, 14, 7, 15));
    } else {
      store(out, values);
    }
  }

 private:
  // Text that is made to collide can cost no more than this many probes: such keys are not kept.
  static constexpr u32 kLongestWalk = 64;

  static Key bare(const Key& key) { return {key.low, key.high & ~(u64{15} << 60)}; }

  size_t slot_count() const { return size_t{mask_} + 2; }
  u32* arena() const { return reinterpret_cast<u32*>(arena_.data()); }
  Slot* free_slot(const Key& key, u32 hash) const;
  void adopt(Pages& table, size_t slots);
  void resize(size_t slots);
  void make_room(size_t arena_words);

  bool narrow_;
  size_t limit_, most_slots_, arena_size_;
  Pages table_, arena_;
  Slot* slots_ = nullptr;
  // Picks an even slot.
  u32 mask_ = 0;
  size_t entries_ = 0, arena_used_ = 0, arena_mapped_ = 0;
  u32 swaps_ = 0;
};

}  // namespace tokenloom
