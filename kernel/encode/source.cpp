#include "encode/source.h"

#include "core/utf8_check.h"
#include "vector/backend.h"

namespace tokenloom {
namespace {

// Gives origins to the bytes that have none yet, and returns the number after their last character.
u32 number_characters(TextBuilder& out, u32 next) {
  if (!out.tracking) return 0;
  const u8* bytes = out.bytes.data() + out.origin.size();
  const size_t count = out.bytes.size() - out.origin.size();
  Span* to = out.origin.room(count);
  constexpr u64 kBothEnds = u64{1} << 32 | 1;
  // The span of the character before `next`, as one number.
  u64 span = (u64{next} << 32) + next - 1;
  for (size_t i = 0; i < count; i += 8) {
    const u64 eight = load<u64>(bytes + i);
    if (i + 8 <= count && !(eight & 0x8080808080808080)) {
      for (u32 k = 0; k < 8; ++k) store(to + i + k, span + (k + 1) * kBothEnds);
      span += 8 * kBothEnds;
      continue;
    }
    for (size_t k = i; k < std::min(i + 8, count); ++k) {
      span += is_continuation(bytes[k]) ? 0 : kBothEnds;
      store(to + k, span);
    }
  }
  out.origin.extend_to(to + count);
  return span + 1;
}

// A pair of surrogates is the character that it spells in UTF-16, and a lone one is U+FFFD.
template <class Unit>
void read_with_surrogates(const Unit* units, u32 count, TextBuilder& out) {
  out.bytes.clear();
  for (u32 at = 0; at < count;) {
    const u32 start = at;
    u32 code = units[at++];
    if (at < count && are_a_pair(code, units[at])) code = code_of_pair(code, units[at++]);
    out.add(is_surrogate(code) ? kReplacementCharacter : code, {start, at});
  }
}

template <class Unit>
void transcode(const Source& source, u8* (*convert)(const Unit*, size_t, u8*), TextBuilder& out) {
  const Unit* units = static_cast<const Unit*>(source.units);
  // In slices, so that the room asked for stays near what is used.
  constexpr size_t kSlice = 1 << 16;
  for (size_t done = 0; done < source.count; done += kSlice) {
    const size_t count = std::min(kSlice, source.count - done);
    const u8* end = convert(units + done, count, out.bytes.room(4 * count));
    if (!end) return read_with_surrogates(units, source.count, out);
    out.bytes.extend_to(end);
  }
}

bool read_bytes(const u8* bytes, size_t size, bool keep_bytes, TextBuilder& out) {
  size_t copied = 0;
  u32 next = 0;
  for (size_t at = 0; at < size;) {
    if (at + 8 <= size && !(load<u64>(bytes + at) & 0x8080808080808080)) {
      at += 8;
      continue;
    }
    const Sequence sequence = check_sequence(bytes + at, size - at);
    if (sequence.valid) {
      at += sequence.width;
      continue;
    }
    out.bytes.append(bytes + copied, at - copied);
    next = number_characters(out, next);
    const u32 width = keep_bytes ? 1 : sequence.width;
    out.add(keep_bytes ? kEscapeBase + bytes[at] : kReplacementCharacter, {next, next + width});
    next += width;
    copied = at += width;
  }
  out.bytes.append(bytes + copied, size - copied);
  number_characters(out, next);
  return keep_bytes && copied > 0;
}

}  // namespace

std::vector<Source> cut_at(std::span<const Seam> seams, std::vector<Source> texts) {
  if (seams.empty()) return texts;
  std::vector<Source> parts;
  for (size_t number = 0; number < texts.size(); ++number) {
    const Source& text = texts[number];
    size_t start = 0;
    for (; !seams.empty() && seams[0][0] == number; seams = seams.subspan(1)) {
      const auto [_, end, next] = seams[0];
      if (end <= start || next < end || next >= text.count)
        throw InputError("A seam is out of place.");
      parts.push_back(text.part(std::exchange(start, next), end));
    }
    parts.push_back(text.part(start, text.count));
  }
  return parts;
}

bool read_source(const Source& source, bool tracking, bool keep_bytes, TextBuilder& out) {
  checked_size(source.count);
  out.bytes.clear();
  out.origin.clear();
  out.bytes.room(source.count);
  out.tracking = tracking;
  const u8* bytes = static_cast<const u8*>(source.units);
  switch (source.kind) {
    case Source::kBytes:
      if (!is_utf8(bytes, source.count)) return read_bytes(bytes, source.count, keep_bytes, out);
      [[fallthrough]];
    case Source::kAscii:
      out.bytes.append(bytes, source.count);
      break;
    case Source::kLatin1:
      transcode(source, backend().from_latin1, out);
      break;
    case Source::kUcs2:
      transcode(source, backend().from_ucs2, out);
      break;
    case Source::kUcs4:
      transcode(source, backend().from_ucs4, out);
      break;
  }
  number_characters(out, 0);
  return false;
}

}  // namespace tokenloom
