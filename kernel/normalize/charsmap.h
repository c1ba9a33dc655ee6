// Reads SentencePiece's precompiled character map: a darts-clone trie, then C strings.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/basics.h"

namespace tokenloom {

// The map comes from a user's file, so every step is checked.
class Charsmap {
 public:
  explicit Charsmap(std::string_view blob);

  // Calls found(size, value) for each key that starts the text, shortest first, until it is false.
  template <class F>
  void each_prefix(const u8* text, u32 size, F&& found) const {
    for (u32 node = root(), i = 0; i < size; ++i) {
      bool is_key;
      node = step(node, text[i], is_key);
      if (node == kNone || (is_key && !found(i + 1, unit(node) & 0x7FFFFFFF))) return;
    }
  }

  std::span<const u8> replacement(u32 value) const;

  // For each code point, 1 if it is a key or a later character of one. Text without these stays.
  std::vector<u8> triggers() const;

 private:
  u32 unit(u32 i) const { return i < unit_count_ ? load<u32>(units_ + 4 * size_t{i}) : kNone; }
  static u32 offset(u32 unit) { return unit >> 10 << ((unit & 512) >> 6); }
  u32 root() const { return offset(unit(0)); }

  u32 step(u32 node, u8 byte, bool& is_key) const {
    const u32 child = unit(node ^ byte);
    is_key = child & 256;
    return byte != 0 && (child & 0x800000FF) == byte ? node ^ byte ^ offset(child) : kNone;
  }

  const char* units_ = nullptr;
  u32 unit_count_ = 0;
  std::string_view strings_;
};

}  // namespace tokenloom
