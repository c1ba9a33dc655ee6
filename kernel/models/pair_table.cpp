#include "models/pair_table.h"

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
  std::vector<std::vector<Slot>> members(filled.size() / 3 + 1);
  for (const Slot slot : filled) {
    std::vector<Slot>& bucket = members[scale(hash(slot) >> 32, members.size())];
    for (const Slot other : bucket) {
      if (scale(hash(other), layout.spread) == scale(hash(slot), layout.spread)) return false;
    }
    bucket.push_back(slot);
  }
  std::ranges::stable_sort(members, std::greater(), &std::vector<Slot>::size);

  layout.buckets.assign(members.size(), 0);
  layout.slots.assign(layout.spread + 0x10000, kEmpty);
  u32 furthest = 0;
  for (const std::vector<Slot>& bucket : members) {
    u32 shift = 0;
    const auto place = [&](Slot slot) -> Slot& {
      return layout.slots[scale(hash(slot), layout.spread) + shift];
    };
    while (std::ranges::any_of(bucket, [&](Slot slot) { return place(slot) != kEmpty; })) {
      if (++shift > 0xFFFF) return false;
    }
    for (const Slot slot : bucket) {
      place(slot) = slot;
      layout.buckets[scale(hash(slot) >> 32, members.size())] |= shift | 1u << bit_of(hash(slot));
    }
    furthest = std::max(furthest, shift);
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
