// A double-array trie over bytes: one load per byte, for finding the keys that start a text.
#pragma once

#include <string>
#include <vector>

#include "core/tables.h"

namespace tokenloom {

class Trie {
 public:
  // A node's child by byte b is the unit at base ^ b, provided that its label is b.
  struct Unit {
    u32 base_and_label;
    u32 value;
  };
  struct Match {
    u32 size = 0;
    u32 value = kNone;
  };

  static constexpr u32 kRootBase = 257;

  Trie() = default;
  explicit Trie(const Unit* built) : units_(built) {}
  // Every value must be below `value_limit`.
  Trie(const Section& section, const std::string& name, u32 value_limit);

  // Calls found(size, value) for every key that starts the text, shortest first.
  template <class F>
  void each_prefix(const u8* text, u32 size, F&& found) const {
    u32 base = kRootBase;
    for (u32 i = 0; i < size; ++i) {
      const Unit unit = units_[base ^ text[i]];
      if (static_cast<u8>(unit.base_and_label) != text[i]) return;
      if (unit.value != kNone) found(i + 1, unit.value);
      base = unit.base_and_label >> 8;
    }
  }

  // Where a step by this byte leads, if the label there is the byte.
  const Unit* child(u32 base, u8 byte) const { return units_ + (base ^ byte); }

  Match longest_prefix(const u8* text, u32 size) const {
    Match longest;
    each_prefix(text, size, [&](u32 length, u32 value) { longest = {length, value}; });
    return longest;
  }

 private:
  const Unit* units_ = nullptr;
};

// Key i gets the value i. Empty keys are left out, and of equal keys the last wins.
std::vector<Trie::Unit> build_trie(const std::vector<std::string_view>& keys);

}  // namespace tokenloom
