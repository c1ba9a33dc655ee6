// Hashing of padded byte strings. It places entries only: every look-up also compares the bytes.
#pragma once

#include <array>

#include "core/basics.h"

namespace tokenloom {

// Up to 15 bytes with their length in the top byte, or else a digest and the length.
struct Key {
  u64 low;
  u64 high;

  bool operator==(const Key& other) const { return ((low ^ other.low) | (high ^ other.high)) == 0; }
};

constexpr u32 kShortKeyBytes = 15;

inline u64 mix(u64 a, u64 b) {
  a ^= 0x9E3779B97F4A7C15;
  b ^= 0xD6E8FEB86659FD93;
#ifdef __x86_64__
  // GCC would send a 128-bit product through the stack.
  asm("mulq %1" : "+a"(a), "+d"(b) : : "cc");
  return a ^ b;
#else
  const auto product = static_cast<unsigned __int128>(a) * b;
  return static_cast<u64>(product) ^ static_cast<u64>(product >> 64);
#endif
}

inline constexpr auto kFirstBytes = [] {
  std::array<Key, 17> masks{};
  for (u32 size = 0; size <= 16; ++size) {
    for (u32 i = 0; i < size; ++i)
      (i < 8 ? masks[size].low : masks[size].high) |= 255ull << i % 8 * 8;
  }
  return masks;
}();

inline Key short_key(const u8* text, u32 size) {
  const Key& mask = kFirstBytes[size];
  return {load<u64>(text) & mask.low, (load<u64>(text + 8) & mask.high) | u64{size} << 56};
}

inline Key long_key(const u8* text, u32 size) {
  const u8* last = text + size - 16;
  u64 digest = mix(load<u64>(text), load<u64>(text + 8));
  for (text += 16; text < last; text += 16) {
    digest = mix(load<u64>(text) ^ digest, load<u64>(text + 8));
  }
  return {digest + mix(load<u64>(last + 8), load<u64>(last)), size};
}

inline Key key_of(const u8* text, u32 size) {
  return size <= kShortKeyBytes ? short_key(text, size) : long_key(text, size);
}

inline u64 hash_of(const Key& key) { return mix(key.low, key.high); }

// Compares two padded strings of one size without a call.
inline bool same_bytes(const u8* a, const u8* b, u32 size) {
  for (; size > 16; a += 16, b += 16, size -= 16) {
    if (!(load<Key>(a) == load<Key>(b))) return false;
  }
  const Key x = load<Key>(a), y = load<Key>(b);
  const Key& mask = kFirstBytes[size];
  return (((x.low ^ y.low) & mask.low) | ((x.high ^ y.high) & mask.high)) == 0;
}

}  // namespace tokenloom
