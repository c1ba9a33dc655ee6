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
};

constexpr u32 kNoRank = (1 << 22) - 1;

// Merging waits on memory more than on anything else, so this is kept small. A slot has two ids of
// 21 bits and the merge's number. Most often that number is the product's id and also serves as
// the rank; where it cannot, arrays give the one or both.
class PairTable {
 public:
  using Slot = u64;
  struct Found {
    u32 rank, product;
  };
  struct Layout {
    u32 seed, spread;
    // The low half moves the bucket's pairs to their slots. The high half has a bit for each of
    // them, which spares most pairs that do not merge the fetch of a slot.
    std::vector<u32> buckets;
    std::vector<Slot> slots;
    std::vector<u32> ranks, products;
  };

  PairTable(const Section& section, u32 id_limit);
  explicit PairTable(const Layout& layout)
      : seed_(layout.seed),
        spread_(layout.spread),
        buckets_(layout.buckets),
        slots_(layout.slots.data()),
        ranks_(layout.ranks.empty() ? nullptr : layout.ranks.data()),
        products_(layout.products.empty() ? nullptr : layout.products.data()) {}

  static Layout lay_out(std::span<const Merge> merges);

  bool empty() const { return spread_ == 1; }

  // kNone stands for a symbol that merges with nothing.
  static u64 pair_of(u32 left, u32 right) { return (u64{right} << 21 | (left & kIdMask)) << 22; }

  // The only slot that could hold the pair.
  const Slot* slot_of(u64 pair) const {
    const u64 hash = mix(pair, seed_);
    const u32 bucket = buckets_[scale(hash >> 32, buckets_.size())];
    const u32 possible = -(bucket >> bit_of(hash) & 1);
    return slots_ + ((scale(hash, spread_) + (bucket & 0xFFFF)) & possible);
  }

  // kNoRank if the pair does not merge.
  u32 rank_in(Slot slot, u64 pair) const {
    const u32 number = std::min<u64>(slot ^ pair, kNoRank);
    return ranks_ && number != kNoRank ? ranks_[number] : number;
  }

  // Of a slot that holds a merge.
  u32 product_in(Slot slot) const { return products_ ? products_[slot & kNoRank] : slot & kNoRank; }

  Found find(u32 left, u32 right) const {
    const u64 pair = pair_of(left, right);
    const Slot slot = *slot_of(pair);
    const u32 rank = rank_in(slot, pair);
    return {rank, rank == kNoRank ? 0 : product_in(slot)};
  }

 private:
  static constexpr u32 kIdMask = (1 << 21) - 1;

  static u32 scale(u32 hash, u64 range) { return hash * range >> 32; }
  static u32 bit_of(u64 hash) { return 16 | (hash & 15); }
  static bool try_layout(std::span<const Slot> filled, Layout& layout);

  u32 seed_, spread_;
  std::span<const u32> buckets_;
  const Slot* slots_;
  const u32* ranks_;
  const u32* products_;
};

}  // namespace tokenloom
