// The loops of a vector backend, written once. Before including this inside its own namespace, a
// backend defines `Lanes` (64 bytes), `Words` (8 equal 32-bit numbers) and these operations:
//
//   Lanes load_lanes(const u8*)
//   u64 bit_of<k>(Lanes)                 bit k of each byte
//   Lanes ascii_classes(table, Lanes)    meaningful for ASCII bytes only
//   Words spread_word(u32), Words add_eight(Words)
//   store_sums(u32*, const u8*, Words)   eight bytes, each widened and added to the word
//   bool narrow_ascii(const Unit*, u8*)  copies 16 units as bytes; true if all were ASCII
//   bool narrow_bmp(const u32*, u16*)    copies 16 units; true if all fit
//   bool widen_eight(const u16*, u8*&)   writes 8 units as UTF-8, unless one is a surrogate

// Writes each non-ASCII character's class over all its bytes. `out` has 4 spare bytes.
inline void classify_beyond_ascii(const ClassTable& table, const u8* text, u64 leads, u8* out) {
  if (is_continuation(text[0])) {
    const u8* lead = text - 1;
    while (is_continuation(*lead)) --lead;
    store<u32>(out, table.classes[read_char(lead).code] * 0x01010101u);
  }
  const u32* const by_start = table.by_start.data();
  const u8* const values = table.classes.values().data();
  for (; leads; leads &= leads - 1) {
    const u32 at = __builtin_ctzll(leads);
    // Scripts mix characters of two and of three bytes, so both are read without a branch.
    const u32 entry = by_start[load<u16>(text + at) & 0x3F3F];
    u32 kind = values[(entry >> 8) + static_cast<u8>(text[at + 2] & entry)];
    if (text[at] >= 0xF0) [[unlikely]]
      kind = table.classes[read_char(text + at).code];
    store<u32>(out + at, kind * 0x01010101u);
  }
}

void classify(const ClassTable& table, const u8* text, u32 size, Block* out) {
  alignas(64) u8 wide[64 + 4] = {};
  for (u32 first = 0; first < size; first += 64) {
    const u64 inside = size - first >= 64 ? ~u64{0} : (u64{1} << (size - first)) - 1;
    const Lanes bytes = load_lanes(text + first);
    const Lanes classes = ascii_classes(table.ascii, bytes);
    const u64 high = bit_of<7>(bytes) & inside;
    const u64 ascii = inside & ~high;
    Block block{{bit_of<0>(classes) & ascii, bit_of<1>(classes) & ascii, bit_of<2>(classes) & ascii,
                 bit_of<3>(classes) & ascii},
                0};
    if (high) {
      block.continuation = high & ~bit_of<6>(bytes);
      if (table.beyond_ascii != kNone) {
        for (u32 bit = 0; bit < 4; ++bit)
          block.planes[bit] |= table.beyond_ascii >> bit & 1 ? high : 0;
      } else {
        classify_beyond_ascii(table, text + first, high & ~block.continuation, wide);
        const Lanes others = load_lanes(wide);
        block.planes[0] |= bit_of<0>(others) & high;
        block.planes[1] |= bit_of<1>(others) & high;
        block.planes[2] |= bit_of<2>(others) & high;
        block.planes[3] |= bit_of<3>(others) & high;
      }
    }
    *out++ = block;
  }
}

// For each byte, the numbers of its set bits.
struct BitNumbers {
  alignas(8) u8 of[256][8] = {};

  constexpr BitNumbers() {
    for (u32 byte = 0; byte < 256; ++byte) {
      for (u32 bit = 0, count = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) of[byte][count++] = bit;
      }
    }
  }
};
constexpr BitNumbers kBitNumbers;

// Eight bits at a time and without a branch, since the count of bits cannot be predicted.
u32* positions(const u64* masks, u32 count, u32 first, u32* out) {
  const u8* bytes = reinterpret_cast<const u8*>(masks);
  Words base = spread_word(first);
  for (u32 i = 0; i < count * 8; i += 8) {
#pragma GCC unroll 8
    for (u32 k = 0; k < 8; ++k) {
      const u8 byte = bytes[i + k];
      store_sums(out, kBitNumbers.of[byte], base);
      out += __builtin_popcount(byte);
      base = add_eight(base);
    }
  }
  return out;
}

template <class Unit>
u8* transcode(const Unit* units, size_t count, u8* out) {
  for (; count >= 16; units += 16, count -= 16) {
    if (narrow_ascii(units, out)) {
      out += 16;
      continue;
    }
    u16 copy[16];
    const u16* halves = copy;
    if constexpr (sizeof(Unit) == 1) {
      for (u32 i = 0; i < 16; ++i) copy[i] = units[i];
    } else if constexpr (sizeof(Unit) == 2) {
      halves = units;
    } else if (!narrow_bmp(units, copy)) {
      out = write_chars(units, 16, out);
      if (!out) return nullptr;
      continue;
    }
    if (!widen_eight(halves, out) || !widen_eight(halves + 8, out)) return nullptr;
  }
  return write_chars(units, count, out);
}
