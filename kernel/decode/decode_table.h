// Ids to bytes, for decoders where a token's text depends only on whether it opens or closes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decode/byte_buffer.h"

namespace tokenloom {

// A byte string for each id: `bounds` holds one 32-bit offset into `bytes` per id, and the end.
struct Spellings {
  std::span<const uint8_t> bytes;
  std::span<const uint8_t> bounds;

  bool present() const { return !bounds.empty(); }
  std::span<const uint8_t> of(uint32_t id) const;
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
  static constexpr uint8_t kUnused = 1, kSpecial = 2, kKeepsOpening = 4;

  // Throws std::invalid_argument if the tables do not fit together.
  DecodeTable(std::span<const uint8_t> flags, std::span<const uint8_t> rows, Spellings middle,
              Spellings opening, Spellings closing);

  // Appends the text of `ids`. False if one is unknown and may not be skipped.
  bool decode(std::span<const uint32_t> ids, DecodeOptions options, ByteBuffer& out) const;

 private:
  bool is_unknown(uint32_t id) const { return id >= flags_.size() || (flags_[id] & kUnused); }
  bool is_skipped(uint32_t id, DecodeOptions options) const;
  bool append(const Spellings& spellings, uint32_t id, DecodeOptions options,
              ByteBuffer& out) const;
  size_t append_rows(std::span<const uint32_t> ids, ByteBuffer& out) const;

  std::span<const uint8_t> flags_;
  std::span<const uint8_t> rows_;
  Spellings middle_, opening_, closing_;
};

}  // namespace tokenloom
