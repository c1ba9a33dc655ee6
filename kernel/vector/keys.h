// Making, hashing and comparing the cache's keys, which happens once for every piece of text.
// These are too small to choose at run time, so they use only what every target processor has.
#pragma once

#include "core/hash.h"

#ifdef __SSE4_2__
#include <nmmintrin.h>
#endif

namespace tokenloom {

// For each size: a mask of that many bytes, and the size itself in the last byte.
inline constexpr auto kKeyShapes = [] {
  std::array<Key, kShortKeyBytes + 1> shapes{};
  for (u64 size = 0; size < shapes.size(); ++size) {
    shapes[size] = {kFirstBytes[size].low, kFirstBytes[size].high | size << 56};
  }
  return shapes;
}();

// As short_key.
inline void write_short_key(const u8* text, u32 size, Key& key) {
  using Pair = u64 __attribute__((vector_size(16)));
  store(&key, (load<Pair>(text) | Pair{0, u64{255} << 56}) & load<Pair>(&kKeyShapes[size]));
}

inline u32 quick_hash(const Key& key) {
#ifdef __SSE4_2__
  return _mm_crc32_u64(_mm_crc32_u64(0, key.low), key.high);
#else
  return hash_of(key);
#endif
}

// Whether two keys differ in any of the high half's `bits`, or anywhere in the low half.
inline bool keys_differ(const Key& a, const Key& b, u64 bits) {
#ifdef __SSE4_2__
  return !_mm_testz_si128(load<__m128i>(&a) ^ load<__m128i>(&b), _mm_set_epi64x(bits, -1));
#else
  return (a.low ^ b.low) | ((a.high ^ b.high) & bits);
#endif
}

}  // namespace tokenloom
