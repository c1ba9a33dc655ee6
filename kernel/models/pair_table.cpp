#include "models/pair_table.h"

#include <bit>
#include <numeric>

namespace tokenloom {
namespace {

constexpr PairTable::Slot kEmpty = ~u64{0};

}  // namespace

PairTable::PairTable(const Section& section, u32 id_limit)
    : seed_(section.number("seed")),
      spread_(section.number("spread")),
      buckets_(section.array<u32>("buckets")) {
  const auto slots = section.array<Slot>("slots");
  const auto ranks = section.array<u32>("ranks"), products = section.array<u32>("products");
  u32 furthest = 0;
  for (const u32 bucket : buckets_) furthest = std::max(furthest, bucket & 0xFFFF);
  section.require(!buckets_.empty() && u64{spread_} + furthest < slots.size(), "buckets");
  section.require(id_limit <= kIdMask && (ranks.empty() || ranks.size() == products.size()),
                  "ranks");
  const size_t numbers = products.empty() ? id_limit : products.size();
  bool sound = true;
  for (const Slot slot : slots) {
    sound &= (slot == kEmpty) | (((slot & kNoRank) < numbers) &
                                 ((slot >> 22 & kIdMask) < id_limit) & (slot >> 43 < id_limit));
  }
  for (const u32 rank : ranks) sound &= rank < kNoRank;
  for (const u32 product : products) sound &= product < id_limit;
  section.require(sound, "slots");
  slots_ = slots.data();
  ranks_ = ranks.empty() ? nullptr : ranks.data();
  products_ = products.empty() ? nullptr : products.data();
}

// Hash and displace: pairs fall into small buckets, and each bucket is shifted onto free slots.
bool PairTable::try_layout(std::span<const Slot> filled, Layout& layout) {
  const auto hash = [&](Slot slot) { return mix(slot & ~u64{kNoRank}, layout.seed); };
  const auto home = [&](Slot slot) { return scale(hash(slot), layout.spread); };
  const size_t count = filled.size() / 3 + 1;
  const auto bucket_of = [&](Slot slot) { return scale(hash(slot) >> 32, count); };
  // Bucket b has the members from starts[b] up to starts[b + 1].
  std::vector<u32> starts(count + 1);
  for (const Slot slot : filled) ++starts[bucket_of(slot)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Slot> members(filled.size());
  for (const Slot slot : filled) members[--starts[bucket_of(slot)]] = slot;

  std::vector<std::vector<u32>> by_size;
  std::vector<u32> homes;
  for (u32 bucket = 0; bucket < count; ++bucket) {
    homes.clear();
    for (u32 i = starts[bucket]; i < starts[bucket + 1]; ++i) {
      if (std::ranges::count(homes, home(members[i]))) return false;
      homes.push_back(home(members[i]));
    }
    if (homes.size() >= by_size.size()) by_size.resize(homes.size() + 1);
    by_size[homes.size()].push_back(bucket);
  }

  layout.buckets.assign(count, 0);
  layout.slots.assign(layout.spread + 0x10000, kEmpty);
  // A bit for each slot, so that 64 shifts are tried at once.
  std::vector<u64> taken(layout.slots.size() / 64 + 2);
  const auto taken_from = [&](u32 at) {
    return taken[at / 64] >> at % 64 | taken[at / 64 + 1] << 1 << (63 - at % 64);
  };
  u32 furthest = 0;
  for (size_t size = by_size.size(); --size > 0;) {
    for (const u32 bucket : by_size[size]) {
      const std::span<const Slot> pairs(&members[starts[bucket]], size);
      u32 shift = 0;
      for (u32 fits = 64; fits == 64; shift += fits) {
        if (shift > 0xFFFF) return false;
        u64 blocked = 0;
        for (const Slot slot : pairs) blocked |= taken_from(home(slot) + shift);
        fits = std::countr_one(blocked);
      }
      for (const Slot slot : pairs) {
        const u32 at = home(slot) + shift;
        layout.slots[at] = slot;
        taken[at / 64] |= u64{1} << at % 64;
        layout.buckets[bucket] |= shift | 1u << bit_of(hash(slot));
      }
      furthest = std::max(furthest, shift);
    }
  }
  layout.slots.resize(layout.spread + furthest + 1);
  return true;
}

PairTable::Layout PairTable::lay_out(std::span<const Merge> merges) {
  if (merges.size() >= kNoRank) throw InputError("The model has over four million merges.");
  bool ranks_rise = true, products_rise = true;
  for (size_t i = 1; i < merges.size(); ++i) {
    ranks_rise &= merges[i - 1].rank < merges[i].rank;
    products_rise &= merges[i - 1].product < merges[i].product;
  }
  const bool by_product = ranks_rise && products_rise;
  Layout layout{0, static_cast<u32>(merges.size() + merges.size() / 8 + 1)};
  std::vector<Slot> filled;
  filled.reserve(merges.size());
  for (const Merge& merge : merges) {
    filled.push_back(pair_of(merge.left, merge.right) |
                     (by_product ? merge.product : filled.size()));
    if (!by_product) layout.products.push_back(merge.product);
    if (!ranks_rise) layout.ranks.push_back(merge.rank);
  }
  // About one seed in four leaves no two pairs of a bucket on one slot.
  for (u32 attempt = 1; attempt <= 200; ++attempt) {
    layout.seed = mix(attempt, attempt);
    if (try_layout(filled, layout)) return layout;
  }
  throw InputError("The model lists a merge twice. Get a fresh copy of the tokenizer.");
}

}  // namespace tokenloom
