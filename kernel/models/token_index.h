// Finds a token's place in a vocabulary by its bytes, while tables are built.
#pragma once

#include <bit>
#include <random>
#include <string_view>
#include <vector>

#include "core/hash.h"

namespace tokenloom {

class TokenIndex {
 public:
  // Starts empty. `tokens` must outlive it.
  explicit TokenIndex(const std::vector<std::string_view>& tokens)
      : tokens_(tokens), slots_(std::bit_ceil(tokens.size() * 3 / 2 + 1)) {}

  // Of equal tokens, the first that is added stays, and the others give false.
  bool add(u32 index) {
    const std::string_view token = tokens_[index];
    Slot& slot = slots_[place_of(token)];
    if (slot.index != kNone) return false;
    slot = {digest_of(token), static_cast<u32>(token.size()), index};
    return true;
  }

  // kNone if there is no such token.
  u32 find(std::string_view token) const { return slots_[place_of(token)].index; }

 private:
  struct Slot {
    u64 digest = 0;
    u32 size = 0, index = kNone;
  };

  // With the size, this is all of a token of up to eight bytes, which spares a visit to its text.
  u64 digest_of(std::string_view token) const {
    const u8* text = reinterpret_cast<const u8*>(token.data());
    const size_t size = token.size();
    if (size < 4) return size ? text[0] | text[size / 2] << 8 | text[size - 1] << 16 : 0;
    if (size <= 8) return load<u32>(text) | u64{load<u32>(text + size - 4)} << 32;
    u64 digest = seed_;
    for (size_t at = 0; at + 8 < size; at += 8) digest = mix(digest ^ load<u64>(text + at), seed_);
    return digest ^ load<u64>(text + size - 8);
  }

  size_t place_of(std::string_view token) const {
    const u64 digest = digest_of(token);
    for (size_t at = mix(mix(digest, seed_), token.size());; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.index == kNone) return at;
      if (slot.digest != digest || slot.size != token.size()) continue;
      if (slot.size <= 8 || tokens_[slot.index] == token) return at;
    }
  }

  // No answer depends on it, and no file can be made to collide under it.
  const u64 seed_ = std::random_device()() * 0x9E3779B97F4A7C15;
  const std::vector<std::string_view>& tokens_;
  std::vector<Slot> slots_;
};

}  // namespace tokenloom
