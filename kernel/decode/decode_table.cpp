#include "decode/decode_table.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "decode/transcode.h"

namespace tokenloom {
namespace {

// How many rows get their room at once.
constexpr size_t kRowsPerBlock = 2048;

uint32_t bound_at(std::span<const uint8_t> bounds, size_t index) {
  uint32_t bound;
  std::memcpy(&bound, bounds.data() + index * sizeof bound, sizeof bound);
  return bound;
}

void require(bool holds, const char* table) {
  if (!holds) throw std::invalid_argument(std::string("the table ") + table + " is damaged");
}

bool is_sound(const Spellings& spellings, size_t ids) {
  if (spellings.bounds.size() != (ids + 1) * sizeof(uint32_t)) return false;
  uint32_t descents = 0;
  for (size_t id = 0; id < ids; ++id) {
    descents |= bound_at(spellings.bounds, id) > bound_at(spellings.bounds, id + 1);
  }
  return descents == 0 && bound_at(spellings.bounds, ids) == spellings.bytes.size();
}

}  // namespace

std::span<const uint8_t> Spellings::of(uint32_t id) const {
  const uint32_t start = bound_at(bounds, id);
  return bytes.subspan(start, bound_at(bounds, id + 1) - start);
}

DecodeTable::DecodeTable(std::span<const uint8_t> flags, std::span<const uint8_t> rows,
                         Spellings middle, Spellings opening, Spellings closing)
    : flags_(flags), rows_(rows), middle_(middle), opening_(opening), closing_(closing) {
  // Any contents of a row are safe to copy, so only their number matters.
  require(rows.size() == flags.size() * kRowSize, "decode.rows");
  require(is_sound(middle, flags.size()), "decode.middle");
  require(!opening.present() || is_sound(opening, flags.size()), "decode.opening");
  require(!closing.present() || is_sound(closing, flags.size()), "decode.closing");
}

bool DecodeTable::decode(std::span<const uint32_t> ids, DecodeOptions options,
                         ByteBuffer& out) const {
  while (!ids.empty() && is_skipped(ids.back(), options)) ids = ids.first(ids.size() - 1);
  if (ids.empty()) return true;
  const uint32_t last = ids.back();
  if (closing_.present()) ids = ids.first(ids.size() - 1);

  for (bool opens = opening_.present(); opens && !ids.empty(); ids = ids.subspan(1)) {
    if (is_skipped(ids[0], options)) continue;
    if (!append(opening_, ids[0], options, out)) return false;
    opens = flags_[ids[0]] & kKeepsOpening;
  }
  while (!ids.empty()) {
    const auto block = ids.first(std::min(ids.size(), kRowsPerBlock));
    ids = ids.subspan(append_rows(block, out));
    if (ids.empty()) break;
    if (!is_skipped(ids[0], options) && !append(middle_, ids[0], options, out)) return false;
    ids = ids.subspan(1);
  }
  return !closing_.present() || append(closing_, last, options, out);
}

bool DecodeTable::is_skipped(uint32_t id, DecodeOptions options) const {
  return is_unknown(id) ? options.skip_unknown : options.skip_special && (flags_[id] & kSpecial);
}

bool DecodeTable::append(const Spellings& spellings, uint32_t id, DecodeOptions options,
                         ByteBuffer& out) const {
  if (is_unknown(id)) return false;
  const auto text = spellings.of(id);
  if (text.empty() && options.isolate_byte_runs) isolate_unfinished_character(out.bytes());
  out.append(text);
  return true;
}

// Copies rows until an id has none, and returns how many it copied.
size_t DecodeTable::append_rows(std::span<const uint32_t> ids, ByteBuffer& out) const {
  // Locals, because a store through `to` could alias any member.
  const uint8_t* const rows = rows_.data();
  const size_t known = flags_.size();
  uint8_t* to = out.end_with_room(ids.size() * kRowSize);
  size_t done = 0;
  for (; done < ids.size(); ++done) {
    const size_t id = ids[done];
    if (id >= known) break;
    const uint8_t* const row = rows + id * kRowSize;
    const size_t length = row[kRowSize - 1];
    if (length >= kRowSize) break;
    std::memcpy(to, row, kRowSize);
    to += length;
  }
  out.set_end(to);
  return done;
}

}  // namespace tokenloom
