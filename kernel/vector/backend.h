// The loops that gain from vector instructions, behind one interface that is chosen at run time.
#pragma once

#include <string_view>
#include <vector>

#include "core/tables.h"

namespace tokenloom {

// Sorts code points into at most 16 classes.
struct ClassTable {
  ClassTable() = default;
  explicit ClassTable(const Section& section);

  CodeTable<u8> classes;
  // ASCII byte b has its class in entry b % 64: the low half below 64, the high half above.
  alignas(16) u8 ascii[64];
  // The class that all other characters share, or kNone if they differ.
  u32 beyond_ascii;
  // If they differ, this is indexed by a character's first two bytes, less their top two bits. It
  // has a place in the classes' values times 256, plus a mask for the third byte, which is added.
  std::vector<u32> by_start;
};

// 64 bytes of text, one bit each. Every byte of a character has the character's class.
struct Block {
  // Bit k of each byte's class. All are 0 past the end of the text.
  u64 planes[4];
  u64 continuation;

  u64 is(u32 kind) const {
    return (kind & 1 ? planes[0] : ~planes[0]) & (kind & 2 ? planes[1] : ~planes[1]) &
           (kind & 4 ? planes[2] : ~planes[2]) & (kind & 8 ? planes[3] : ~planes[3]);
  }
  u64 any() const { return planes[0] | planes[1] | planes[2] | planes[3]; }
};

struct Backend {
  std::string_view name;

  // Writes (size + 63) / 64 blocks. Either end of the text may lie inside a character.
  void (*classify)(const ClassTable& table, const u8* text, u32 size, Block* out);

  // Writes first + i for each set bit i of the masks, and may scribble 16 entries past them.
  u32* (*positions)(const u64* masks, u32 count, u32 first, u32* out);

  // Write code points as UTF-8, and may scribble 32 bytes past the end. Null at a surrogate.
  u8* (*from_latin1)(const u8* units, size_t count, u8* out);
  u8* (*from_ucs2)(const u16* units, size_t count, u8* out);
  u8* (*from_ucs4)(const u32* units, size_t count, u8* out);
};

// Those that this processor can run, fastest first. The portable one is always there.
std::vector<const Backend*> available_backends();

const Backend& backend();
void use_backend(std::string_view name);

}  // namespace tokenloom
