// The plain twin of the vector backends: it runs anywhere, and the tests compare them with it.
#include "core/utf8.h"
#include "vector/backend.h"

namespace tokenloom {
namespace {

// Bit `bit` of each of the eight bytes, gathered into one byte.
u64 gather(u64 bytes, u32 bit) {
  return (bytes >> bit & 0x0101010101010101) * 0x0102040810204080 >> 56;
}

void classify(const ClassTable& table, const u8* text, u32 size, Block* out) {
  const u8* lead = text;
  while (size > 0 && is_continuation(*lead)) --lead;
  u8 kind = size > 0 ? table.classes[read_char(lead).code] : 0;
  for (u32 first = 0; first < size; first += 64) {
    u8 marks[64] = {};
    for (u32 i = 0; i < std::min(64u, size - first); ++i) {
      const bool continues = is_continuation(text[first + i]);
      if (!continues) kind = table.classes[read_char(text + first + i).code];
      marks[i] = kind | continues << 4;
    }
    Block block{};
    for (u32 i = 0; i < 64; i += 8) {
      const u64 eight = load<u64>(marks + i);
      for (u32 bit = 0; bit < 4; ++bit) block.planes[bit] |= gather(eight, bit) << i;
      block.continuation |= gather(eight, 4) << i;
    }
    *out++ = block;
  }
}

u32* positions(const u64* masks, u32 count, u32 first, u32* out) {
  for (u32 i = 0; i < count; ++i, first += 64) {
    for (u64 mask = masks[i]; mask; mask &= mask - 1) *out++ = first + std::countr_zero(mask);
  }
  return out;
}

}  // namespace

extern const Backend kPortableBackend{
    "portable", classify, positions, write_chars<u8>, write_chars<u16>, write_chars<u32>,
};

}  // namespace tokenloom
