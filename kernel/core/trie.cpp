#include "core/trie.h"

#include <numeric>

namespace tokenloom {
namespace {

// Leaves have base 0, and the first 256 units are labelled so that no step from there succeeds.
// Any other free unit i is labelled i % 256, which only a multiple of 256 reaches: no base is one.
class Layout {
 public:
  Layout() {
    add_block();
    std::fill(taken_.begin(), taken_.end(), true);
    for (Trie::Unit& unit : units) unit.base_and_label ^= 255;
    add_block();
  }

  // A base of its own at which all of `labels` land on free units.
  u32 place(const std::vector<u8>& labels) {
    while (first_free_ < units.size() && taken_[first_free_]) ++first_free_;
    // Holes far behind are given up, or the search would grow quadratic.
    if (units.size() - first_free_ > 2048) first_free_ = units.size() - 2048;
    for (size_t at = first_free_;; ++at) {
      if (at == units.size()) add_block();
      const u32 base = at ^ labels[0];
      if (taken_[at] || base % 256 == 0 || is_base_[base]) continue;
      if (std::ranges::none_of(labels, [&](u8 label) { return taken_[base ^ label]; })) {
        return take(base, labels);
      }
    }
  }

  u32 take(u32 base, const std::vector<u8>& labels) {
    is_base_[base] = true;
    for (u8 label : labels) {
      taken_[base ^ label] = true;
      units[base ^ label].base_and_label = label;
    }
    return base;
  }

  std::vector<Trie::Unit> units;

 private:
  void add_block() {
    if (units.size() >= 1 << 24) throw InputError("The vocabulary's tokens are too long in total.");
    for (u32 label = 0; label < 256; ++label) units.push_back({label, kNone});
    taken_.resize(units.size());
    is_base_.resize(units.size());
  }

  std::vector<u8> taken_, is_base_;
  size_t first_free_ = 0;
};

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
  std::vector<u32> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](u32 i) { return keys[i].empty(); });
  std::ranges::stable_sort(order, {}, [&](u32 i) { return keys[i]; });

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
    while (begin < end && keys[order[begin]].size() == depth)
      layout.units[unit].value = order[begin++];
    if (begin == end) continue;
    labels.clear();
    bounds.clear();
    for (u32 i = begin; i < end; ++i) {
      const u8 label = keys[order[i]][depth];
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
