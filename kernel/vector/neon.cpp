#if defined(__aarch64__)

#include <arm_neon.h>

#include "core/utf8.h"
#include "vector/backend.h"
#include "vector/utf8_shuffles.h"

namespace tokenloom {
namespace {

// Byte i is lane i / 4 of vector i % 4, the order in which bit_of is cheapest.
using Lanes = uint8x16x4_t;
using Words = uint32x4_t;

inline Lanes load_lanes(const u8* from) { return vld4q_u8(from); }

template <int kBit>
inline u64 bit_of(const Lanes& lanes) {
  const auto top = [&](int i) { return vshlq_n_u8(lanes.val[i], 7 - kBit); };
  const uint8x16_t four =
      vsriq_n_u8(vsriq_n_u8(top(3), top(2), 1), vsriq_n_u8(top(1), top(0), 1), 2);
  const uint8x16_t twice = vsriq_n_u8(four, four, 4);
  return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(twice), 4)), 0);
}

inline Lanes ascii_classes(const u8* table, const Lanes& bytes) {
  const uint8x16x4_t entries = vld1q_u8_x4(table);
  Lanes classes;
  for (int i = 0; i < 4; ++i) {
    const uint8x16_t both = vqtbl4q_u8(entries, vandq_u8(bytes.val[i], vdupq_n_u8(63)));
    classes.val[i] = vbslq_u8(vtstq_u8(bytes.val[i], vdupq_n_u8(64)), vshrq_n_u8(both, 4), both);
  }
  return classes;
}

inline Words spread_word(u32 value) { return vdupq_n_u32(value); }
inline Words add_eight(Words words) { return vaddq_u32(words, spread_word(8)); }

inline void store_sums(u32* out, const u8* eight, Words base) {
  const uint16x8_t halves = vmovl_u8(vld1_u8(eight));
  vst1q_u32(out, vaddw_u16(base, vget_low_u16(halves)));
  vst1q_u32(out + 4, vaddw_high_u16(base, halves));
}

inline bool narrow_ascii(const u8* units, u8* out) {
  const uint8x16_t bytes = vld1q_u8(units);
  vst1q_u8(out, bytes);
  return vmaxvq_u8(bytes) < 0x80;
}

inline bool narrow_halves(uint16x8_t low, uint16x8_t high, u8* out) {
  const uint8x16_t bytes = vqmovn_high_u16(vqmovn_u16(low), high);
  vst1q_u8(out, bytes);
  return vmaxvq_u8(bytes) < 0x80;
}

// Units above 0xFFFF become 0xFFFF.
inline uint16x8_t saturate(const u32* eight) {
  return vqmovn_high_u32(vqmovn_u32(vld1q_u32(eight)), vld1q_u32(eight + 4));
}

inline bool narrow_ascii(const u16* units, u8* out) {
  return narrow_halves(vld1q_u16(units), vld1q_u16(units + 8), out);
}

inline bool narrow_ascii(const u32* units, u8* out) {
  return narrow_halves(saturate(units), saturate(units + 8), out);
}

inline bool narrow_bmp(const u32* units, u16* out) {
  const uint16x8_t low = saturate(units), high = saturate(units + 8);
  vst1q_u16(out, low);
  vst1q_u16(out + 8, high);
  return vmaxvq_u16(vmaxq_u16(low, high)) < 0xFFFF;
}

inline void widen_four(uint32x4_t codes, u8*& out) {
  const uint32x4_t two = vcgtq_u32(codes, spread_word(0x7F));
  const uint32x4_t three = vcgtq_u32(codes, spread_word(0x7FF));
  const uint32x4_t shifted = vshlq_n_u32(codes, 16);
  const uint32x4_t wide = vshrq_n_u32(codes, 12) | (vshlq_n_u32(codes, 2) & spread_word(0x3F00)) |
                          (shifted & spread_word(0x3F0000)) | spread_word(0x8080E0) |
                          vbicq_u32(spread_word(0x4000), three);
  const uint32x4_t bits = {1, 2, 4, 8};
  const u32 index = vaddvq_u32((two & bits) | vshlq_n_u32(three & bits, 4));
  const uint8x16_t lanes = vreinterpretq_u8_u32(vbslq_u32(two, wide, shifted));
  vst1q_u8(out, vqtbl1q_u8(lanes, vld1q_u8(kUtf8Shuffles.picks[index])));
  out += kUtf8Shuffles.sizes[index];
}

inline bool widen_eight(const u16* units, u8*& out) {
  const uint16x8_t codes = vld1q_u16(units);
  if (vmaxvq_u16(vceqq_u16(codes & vdupq_n_u16(0xF800), vdupq_n_u16(0xD800)))) return false;
  widen_four(vmovl_u16(vget_low_u16(codes)), out);
  widen_four(vmovl_high_u16(codes), out);
  return true;
}

#include "vector/shared_loops.h"

}  // namespace

extern const Backend kNeonBackend{
    "neon", classify, positions, transcode<u8>, transcode<u16>, transcode<u32>,
};

}  // namespace tokenloom

#endif
