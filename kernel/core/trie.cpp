#include "core/trie.h"

#include <bit>
#include <tuple>

namespace tokenloom {
namespace {

// Leaves have base 0, and the first 256 units are labelled so that no step from there succeeds.
// Any other free unit i is labelled i % 256, which only a multiple of 256 reaches: no base is one.
class Layout {
 public:
  Layout() {
    add_block();
    std::ranges::fill(free_, 0);
    for (Trie::Unit& unit : units) unit.base_and_label ^= 255;
    add_block();
  }

  // A base of its own at which all of `labels` land on free units.
  u32 place(const std::vector<u8>& labels) {
    // Holes far behind are given up, or the search would grow quadratic.
    if (free_.size() - first_free_ > 32) first_free_ = free_.size() - 32;
    while (first_free_ < free_.size() && !free_[first_free_]) ++first_free_;
    for (size_t word = first_free_;; ++word) {
      if (word == free_.size()) add_block();
      for (u64 holes = free_[word]; holes; holes &= holes - 1) {
        const u32 base = (word * 64 + std::countr_zero(holes)) ^ labels[0];
        if (base % 256 == 0 || is_base_[base]) continue;
        if (std::ranges::all_of(labels, [&](u8 label) { return is_free(base ^ label); })) {
          return take(base, labels);
        }
      }
    }
  }

  u32 take(u32 base, const std::vector<u8>& labels) {
    is_base_[base] = true;
    for (u8 label : labels) {
      free_[(base ^ label) / 64] &= ~(u64{1} << (base ^ label) % 64);
      units[base ^ label].base_and_label = label;
    }
    return base;
  }

  std::vector<Trie::Unit> units;

 private:
  bool is_free(u32 unit) const { return free_[unit / 64] >> unit % 64 & 1; }

  void add_block() {
    if (units.size() >= 1 << 24) throw InputError("The vocabulary's tokens are too long in total.");
    for (u32 label = 0; label < 256; ++label) units.push_back({label, kNone});
    free_.resize(units.size() / 64, ~u64{0});
    is_base_.resize(units.size());
  }

  // A bit for each unit.
  std::vector<u64> free_;
  std::vector<u8> is_base_;
  size_t first_free_ = 0;
};

// A key's first eight bytes, highest first, settle most questions without a visit to its text.
struct Entry {
  u64 head;
  u32 size, index;
};

std::vector<Entry> sorted_entries(const std::vector<std::string_view>& keys) {
  std::vector<Entry> entries;
  entries.reserve(keys.size());
  for (u32 i = 0; i < keys.size(); ++i) {
    if (keys[i].empty()) continue;
    u64 head = 0;
    for (u32 at = 0; at < 8 && at < keys[i].size(); ++at) {
      head |= u64{static_cast<u8>(keys[i][at])} << (56 - 8 * at);
    }
    entries.push_back({head, static_cast<u32>(keys[i].size()), i});
  }
  std::ranges::sort(entries, [&](const Entry& a, const Entry& b) {
    if (a.head != b.head) return a.head < b.head;
    return std::tie(keys[a.index], a.index) < std::tie(keys[b.index], b.index);
  });
  return entries;
}

}  // namespace

Trie::Trie(const Section& section, const std::string& name, u32 value_limit) {
  const auto units = section.array<Unit>(name);
  u32 top_base = kRootBase, top_value = 0;
  for (const Unit& unit : units) {
    top_base = std::max(top_base, unit.base_and_label >> 8);
    top_value = std::max(top_value, unit.value + 1);
  }
  section.require((top_base | 255) < units.size() && top_value <= value_limit, name);
  units_ = units.data();
}

std::vector<Trie::Unit> build_trie(const std::vector<std::string_view>& keys) {
  const std::vector<Entry> order = sorted_entries(keys);
  struct Node {
    u32 unit, depth, begin, end;
  };
  Layout layout;
  std::vector<Node> pending{{0, 0, 0, static_cast<u32>(order.size())}};
  std::vector<u8> labels;
  std::vector<u32> bounds;
  while (!pending.empty()) {
    auto [unit, depth, begin, end] = pending.back();
    pending.pop_back();
    while (begin < end && order[begin].size == depth)
      layout.units[unit].value = order[begin++].index;
    if (begin == end) continue;
    labels.clear();
    bounds.clear();
    for (u32 i = begin; i < end; ++i) {
      const u8 label = depth < 8 ? order[i].head >> (56 - 8 * depth) : keys[order[i].index][depth];
      if (!labels.empty() && labels.back() == label) continue;
      labels.push_back(label);
      bounds.push_back(i);
    }
    bounds.push_back(end);
    const u32 base = depth == 0 ? layout.take(Trie::kRootBase, labels) : layout.place(labels);
    if (depth > 0) layout.units[unit].base_and_label |= base << 8;
    for (size_t i = labels.size(); i-- > 0;) {
      pending.push_back({base ^ labels[i], depth + 1, bounds[i], bounds[i + 1]});
    }
  }
  return std::move(layout.units);
}

}  // namespace tokenloom
