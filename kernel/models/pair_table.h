// The merges of a BPE model under a perfect hash: one probe and no branch for any pair.
#pragma once

#include <vector>

#include "core/hash.h"
#include "core/tables.h"

namespace tokenloom {

struct Merge {
  u32 left, right;
  // Lower goes first. Equal ranks go from left to right.
  u32 rank;
  u32 product;

  u64 pair() const { return u64{right} << 32 | left; }
};

constexpr u32 kNoRank = (1 << 22) - 1;

class PairTable {
 public:
  struct Found {
    u32 rank, product;
  };
  struct Layout {
    u32 seed, spread;
    std::vector<u16> shifts;
    std::vector<Merge> slots;
  };

  PairTable(const Section& section, u32 id_limit);
  explicit PairTable(const Layout& layout)
      : seed_(layout.seed), spread_(layout.spread), shifts_(layout.shifts), slots_(layout.slots) {}

  static Layout lay_out(std::span<const Merge> merges);

  // The only slot that could hold the pair.
  const Merge* slot_of(u32 left, u32 right) const {
    const u64 hash = mix(u64{right} << 32 | left, seed_);
    return &slots_[scale(hash, spread_) + shifts_[scale(hash >> 32, shifts_.size())]];
  }

  // The rank is kNoRank, and the product of no meaning, if the two do not merge.
  static Found read(const Merge* slot, u32 left, u32 right) {
    const u32 missing = -u32{load<u64>(slot) != (u64{right} << 32 | left)};
    return {slot->rank | (missing & kNoRank), slot->product};
  }

  Found find(u32 left, u32 right) const { return read(slot_of(left, right), left, right); }

 private:
  static u32 scale(u32 hash, u64 range) { return hash * range >> 32; }
  static bool try_layout(std::span<const Merge> merges, Layout& layout);

  u32 seed_, spread_;
  std::span<const u16> shifts_;
  std::span<const Merge> slots_;
};

}  // namespace tokenloom
