#include "models/pair_table.h"

namespace tokenloom {
namespace {

constexpr Merge kEmpty{kNone, kNone, kNoRank, 0};

}  // namespace

PairTable::PairTable(const Section& section, u32 id_limit)
    : seed_(section.number("seed")),
      spread_(section.number("spread")),
      shifts_(section.array<u16>("shifts")),
      slots_(section.array<Merge>("slots")) {
  section.require(!shifts_.empty() && u64{spread_} + std::ranges::max(shifts_) < slots_.size(),
                  "shifts");
  bool sound = true;
  for (const Merge& slot : slots_) {
    sound &= slot.product < id_limit && slot.rank <= kNoRank &&
             (slot.rank == kNoRank || std::max(slot.left, slot.right) < id_limit);
  }
  section.require(sound, "slots");
}

// Hash and displace: pairs fall into small buckets, and each bucket is shifted onto free slots.
bool PairTable::try_layout(std::span<const Merge> merges, Layout& layout) {
  const auto hash = [&](u32 i) { return mix(merges[i].pair(), layout.seed); };
  layout.shifts.assign(merges.size() / 3 + 1, 0);
  std::vector<u32> sizes(layout.shifts.size());
  std::vector<std::pair<u32, u32>> members;
  for (u32 i = 0; i < merges.size(); ++i) {
    members.emplace_back(scale(hash(i) >> 32, sizes.size()), i);
    ++sizes[members.back().first];
  }
  std::ranges::sort(members, {},
                    [&](auto member) { return std::pair(~sizes[member.first], member); });

  std::vector<u8> taken(layout.spread + 65536);
  layout.slots.assign(taken.size(), kEmpty);
  std::vector<u32> homes;
  for (size_t first = 0; first < members.size(); first += homes.size()) {
    const u32 bucket = members[first].first;
    homes.clear();
    for (u32 i = 0; i < sizes[bucket]; ++i) {
      const u32 home = scale(hash(members[first + i].second), layout.spread);
      if (std::ranges::count(homes, home)) return false;
      homes.push_back(home);
    }
    u16& shift = layout.shifts[bucket];
    while (std::ranges::any_of(homes, [&](u32 home) { return taken[home + shift]; })) {
      if (++shift == 0) return false;
    }
    for (u32 i = 0; i < homes.size(); ++i) {
      taken[homes[i] + shift] = true;
      layout.slots[homes[i] + shift] = merges[members[first + i].second];
    }
  }
  layout.slots.resize(layout.spread + std::ranges::max(layout.shifts) + 1);
  return true;
}

PairTable::Layout PairTable::lay_out(std::span<const Merge> merges) {
  Layout layout{0, static_cast<u32>(merges.size() + merges.size() / 8 + 1), {}, {}};
  if (merges.size() >= kNoRank) throw InputError("The model has over four million merges.");
  // About one seed in four leaves no two pairs of a bucket on one slot.
  for (u32 attempt = 1; attempt <= 200; ++attempt) {
    layout.seed = mix(attempt, attempt);
    if (try_layout(merges, layout)) return layout;
  }
  throw InputError("The model lists a merge twice. Get a fresh copy of the tokenizer.");
}

}  // namespace tokenloom
