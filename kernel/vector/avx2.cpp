#if defined(__x86_64__)

#include <immintrin.h>

#include "core/utf8.h"
#include "vector/backend.h"
#include "vector/utf8_shuffles.h"

// Only the functions below use AVX2. A flag for the whole file would also compile the headers'
// inline functions with it, and the linker might keep those copies for everybody.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

namespace tokenloom {
namespace {

struct Lanes {
  __m256i low, high;
};
using Words = __m256i;

inline __m128i load16(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
inline __m256i load32(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
inline void store16(void* to, __m128i value) { _mm_storeu_si128(static_cast<__m128i*>(to), value); }
inline Lanes load_lanes(const u8* from) { return {load32(from), load32(from + 32)}; }

template <int kBit>
inline u64 bit_of(const Lanes& lanes) {
  const u32 low = _mm256_movemask_epi8(_mm256_slli_epi16(lanes.low, 7 - kBit));
  const u32 high = _mm256_movemask_epi8(_mm256_slli_epi16(lanes.high, 7 - kBit));
  return u64{high} << 32 | low;
}

inline __m256i look_up(const u8* sixteen, __m256i bytes) {
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load16(sixteen)), bytes);
}

inline __m256i ascii_classes(const u8* table, __m256i bytes) {
  const __m256i bit4 = _mm256_slli_epi16(bytes, 3);
  const __m256i both = _mm256_blendv_epi8(
      _mm256_blendv_epi8(look_up(table, bytes), look_up(table + 16, bytes), bit4),
      _mm256_blendv_epi8(look_up(table + 32, bytes), look_up(table + 48, bytes), bit4),
      _mm256_slli_epi16(bytes, 2));
  return _mm256_blendv_epi8(both, _mm256_srli_epi16(both, 4), _mm256_slli_epi16(bytes, 1));
}

inline Lanes ascii_classes(const u8* table, const Lanes& bytes) {
  return {ascii_classes(table, bytes.low), ascii_classes(table, bytes.high)};
}

inline Words spread_word(u32 value) { return _mm256_set1_epi32(value); }
inline Words add_eight(Words words) { return _mm256_add_epi32(words, spread_word(8)); }

inline void store_sums(u32* out, const u8* eight, Words base) {
  const __m256i wide =
      _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(eight)));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_add_epi32(wide, base));
}

inline bool narrow_ascii(const u8* units, u8* out) {
  const __m128i bytes = load16(units);
  store16(out, bytes);
  return _mm_movemask_epi8(bytes) == 0;
}

inline bool narrow_halves(__m256i halves, u8* out) {
  store16(out,
          _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  return _mm256_testz_si256(halves, _mm256_set1_epi16(-128));
}

// Units above 0xFFFF become 0xFFFF.
inline __m256i saturate(const u32* units) {
  return _mm256_permute4x64_epi64(_mm256_packus_epi32(load32(units), load32(units + 8)), 0xD8);
}

inline bool narrow_ascii(const u16* units, u8* out) { return narrow_halves(load32(units), out); }
inline bool narrow_ascii(const u32* units, u8* out) { return narrow_halves(saturate(units), out); }

inline bool narrow_bmp(const u32* units, u16* out) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), saturate(units));
  return _mm256_testz_si256(load32(units) | load32(units + 8), spread_word(0xFFFF0000));
}

inline bool widen_eight(const u16* units, u8*& out) {
  const __m256i codes = _mm256_cvtepu16_epi32(load16(units));
  const __m256i surrogates = _mm256_cmpeq_epi32(codes & spread_word(0xF800), spread_word(0xD800));
  if (!_mm256_testz_si256(surrogates, surrogates)) return false;
  const __m256i two = _mm256_cmpgt_epi32(codes, spread_word(0x7F));
  const __m256i three = _mm256_cmpgt_epi32(codes, spread_word(0x7FF));
  const __m256i shifted = _mm256_slli_epi32(codes, 16);
  const __m256i wide = _mm256_srli_epi32(codes, 12) |
                       (_mm256_slli_epi32(codes, 2) & spread_word(0x3F00)) |
                       (shifted & spread_word(0x3F0000)) | spread_word(0x8080E0) |
                       _mm256_andnot_si256(three, spread_word(0x4000));
  const __m256i lanes = _mm256_blendv_epi8(shifted, wide, two);
  const u32 twos = _mm256_movemask_ps(_mm256_castsi256_ps(two));
  const u32 threes = _mm256_movemask_ps(_mm256_castsi256_ps(three));
  const u32 first = (twos & 15) | (threes & 15) << 4, second = twos >> 4 | (threes & 0xF0);
  store16(out, _mm_shuffle_epi8(_mm256_castsi256_si128(lanes), load16(kUtf8Shuffles.picks[first])));
  out += kUtf8Shuffles.sizes[first];
  store16(out, _mm_shuffle_epi8(_mm256_extracti128_si256(lanes, 1),
                                load16(kUtf8Shuffles.picks[second])));
  out += kUtf8Shuffles.sizes[second];
  return true;
}

#include "vector/shared_loops.h"

}  // namespace

extern const Backend kAvx2Backend{
    "avx2", classify, positions, transcode<u8>, transcode<u16>, transcode<u32>,
};

}  // namespace tokenloom

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif
