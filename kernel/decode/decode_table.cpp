#include "decode/decode_table.h"

#include "core/tables.h"
#include "decode/transcode.h"

namespace tokenloom {
namespace {

// How many rows get their room at once.
constexpr size_t kRowsPerBlock = 2048;

u32 bound_at(std::span<const u8> bounds, size_t index) {
  return load<u32>(bounds.data() + index * sizeof(u32));
}

void require(bool holds, const char* table) {
  if (!holds) refuse_table(table);
}

bool is_sound(const Spellings& spellings, size_t ids) {
  if (spellings.bounds.size() != (ids + 1) * sizeof(u32)) return false;
  u32 descents = 0;
  for (size_t id = 0; id < ids; ++id) {
    descents |= bound_at(spellings.bounds, id) > bound_at(spellings.bounds, id + 1);
  }
  return descents == 0 && bound_at(spellings.bounds, ids) == spellings.bytes.size();
}

}  // namespace

std::span<const u8> Spellings::of(u32 id) const {
  const u32 start = bound_at(bounds, id);
  return bytes.subspan(start, bound_at(bounds, id + 1) - start);
}

DecodeTable::DecodeTable(std::span<const u8> flags, std::span<const u8> rows, Spellings middle,
                         Spellings opening, Spellings closing)
    : flags_(flags), rows_(rows), middle_(middle), opening_(opening), closing_(closing) {
  // Any contents of a row are safe to copy, so only their number matters.
  require(rows.size() == flags.size() * kRowSize, "decode.rows");
  require(is_sound(middle, flags.size()), "decode.middle");
  require(!opening.present() || is_sound(opening, flags.size()), "decode.opening");
  require(!closing.present() || is_sound(closing, flags.size()), "decode.closing");
}

bool DecodeTable::decode(std::span<const u32> ids, DecodeOptions options, Buffer<u8>& out) const {
  while (!ids.empty() && is_skipped(ids.back(), options)) ids = ids.first(ids.size() - 1);
  if (ids.empty()) return true;
  const u32 last = ids.back();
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

bool DecodeTable::is_skipped(u32 id, DecodeOptions options) const {
  return is_unknown(id) ? options.skip_unknown : options.skip_special && (flags_[id] & kSpecial);
}

bool DecodeTable::append(const Spellings& spellings, u32 id, DecodeOptions options,
                         Buffer<u8>& out) const {
  if (is_unknown(id)) return false;
  const auto text = spellings.of(id);
  if (text.empty() && options.isolate_byte_runs) isolate_unfinished_character(out);
  out.append(text.data(), text.size());
  return true;
}

// Copies rows until an id has none, and returns how many it copied.
size_t DecodeTable::append_rows(std::span<const u32> ids, Buffer<u8>& out) const {
  // Locals, because a store through `to` could alias any member.
  const u8* const rows = rows_.data();
  const size_t known = flags_.size();
  u8* to = out.room(ids.size() * kRowSize);
  size_t done = 0;
  for (; done < ids.size(); ++done) {
    const size_t id = ids[done];
    if (id >= known) break;
    const u8* const row = rows + id * kRowSize;
    const size_t length = row[kRowSize - 1];
    if (length >= kRowSize) break;
    std::memcpy(to, row, kRowSize);
    to += length;
  }
  out.extend_to(to);
  return done;
}

}  // namespace tokenloom
