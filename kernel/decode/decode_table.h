// Ids to bytes, for decoders where a token's text depends only on whether it opens or closes.
#pragma once

#include <span>

#include "core/memory.h"

namespace tokenloom {

// A byte string for each id: `bounds` holds one 32-bit offset into `bytes` per id, and the end.
struct Spellings {
  std::span<const u8> bytes;
  std::span<const u8> bounds;

  bool present() const { return !bounds.empty(); }
  std::span<const u8> of(u32 id) const;
};

struct DecodeOptions {
  bool skip_special;
  bool skip_unknown;
  // A token without text still ends a run of byte tokens: no character may span it.
  bool isolate_byte_runs;
};

// Views tables that the caller keeps alive. engine/decoding/layout.py describes them.
class DecodeTable {
 public:
  static constexpr size_t kRowSize = 16;
  static constexpr u8 kUnused = 1, kSpecial = 2, kKeepsOpening = 4;

  // Throws InputError if the tables do not fit together.
  DecodeTable(std::span<const u8> flags, std::span<const u8> rows, Spellings middle,
              Spellings opening, Spellings closing);

  // Appends the text of `ids`. False if one is unknown and may not be skipped.
  bool decode(std::span<const u32> ids, DecodeOptions options, Buffer<u8>& out) const;

 private:
  bool is_unknown(u32 id) const { return id >= flags_.size() || (flags_[id] & kUnused); }
  bool is_skipped(u32 id, DecodeOptions options) const;
  bool append(const Spellings& spellings, u32 id, DecodeOptions options, Buffer<u8>& out) const;
  size_t append_rows(std::span<const u32> ids, Buffer<u8>& out) const;

  std::span<const u8> flags_;
  std::span<const u8> rows_;
  Spellings middle_, opening_, closing_;
};

}  // namespace tokenloom
