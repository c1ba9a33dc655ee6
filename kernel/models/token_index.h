// Finds a token's place in a vocabulary by its bytes, while tables are built.
#pragma once

#include <bit>
#include <functional>
#include <string_view>
#include <vector>

#include "core/basics.h"

namespace tokenloom {

class TokenIndex {
 public:
  // Starts empty. `tokens` must outlive it.
  explicit TokenIndex(const std::vector<std::string_view>& tokens)
      : tokens_(tokens), slots_(std::bit_ceil(2 * tokens.size() + 1)) {}

  // Of equal tokens, the first that is added stays.
  void add(u32 index) {
    const u64 hash = hash_of(tokens_[index]);
    Slot& slot = slots_[place_of(tokens_[index], hash)];
    if (slot.index == kNone) slot = {static_cast<u32>(hash >> 32), index};
  }

  // kNone if there is no such token.
  u32 find(std::string_view token) const { return slots_[place_of(token, hash_of(token))].index; }

 private:
  struct Slot {
    u32 check = 0, index = kNone;
  };

  static u64 hash_of(std::string_view token) { return std::hash<std::string_view>()(token); }

  size_t place_of(std::string_view token, u64 hash) const {
    for (size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot slot = slots_[at];
      if (slot.index == kNone || (slot.check == hash >> 32 && tokens_[slot.index] == token)) {
        return at;
      }
    }
  }

  const std::vector<std::string_view>& tokens_;
  std::vector<Slot> slots_;
};

}  // namespace tokenloom
