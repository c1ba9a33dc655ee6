// Text on its way through a pipeline, and where in the caller's text each byte came from.
#pragma once

#include <span>
#include <string_view>

#include "core/memory.h"
#include "core/utf8.h"

namespace tokenloom {

// Positions are 32 bits wide.
constexpr size_t kLongestText = (size_t{1} << 31) - 1;

inline u32 checked_size(size_t size) {
  if (size > kLongestText) {
    throw InputError("A text has 2 GiB or more with no place to cut it. Pass it in parts.");
  }
  return size;
}

// A pipeline's steps may together add this many bytes for each of a text's, and this many more.
constexpr size_t kMostGrowth = 64, kFreeGrowth = 1 << 20;

[[noreturn]] inline void refuse_growth() {
  throw InputError(
      "The tokenizer's steps make this text over 64 times as long. Remove the normalizers or "
      "pre-tokenizers that multiply it.");
}

struct Span {
  u32 start;
  u32 end;
};

// A view of padded UTF-8. `origin` has a span for each byte, or is null where nobody asks.
struct Text {
  const u8* data;
  u32 size;
  const Span* origin = nullptr;

  Text slice(u32 begin, u32 end) const {
    return {data + begin, end - begin, origin ? origin + begin : nullptr};
  }
  std::string_view view() const { return {reinterpret_cast<const char*>(data), size}; }
  Span origin_at(u32 position) const { return origin ? origin[position] : Span{0, 0}; }
};

inline std::span<const u8> bytes_of(std::string_view text) {
  return {reinterpret_cast<const u8*>(text.data()), text.size()};
}

// Builds one text from another.
struct TextBuilder {
  Buffer<u8> bytes;
  Buffer<Span> origin;
  bool tracking = false;
  // Steps that each lengthen a text would otherwise multiply it until memory is full.
  size_t most_bytes = SIZE_MAX;

  void check_growth() const {
    if (bytes.size() <= most_bytes) [[likely]]
      return;
    refuse_growth();
  }
  void start(const Text& source) {
    bytes.clear();
    origin.clear();
    bytes.room(source.size);
    tracking = source.origin != nullptr;
  }
  void copy(const Text& source, u32 begin, u32 end) {
    bytes.append(source.data + begin, end - begin);
    if (tracking) origin.append(source.origin + begin, end - begin);
  }
  void add(std::span<const u8> content, Span from) {
    bytes.append(content.data(), content.size());
    check_growth();
    if (tracking) origin.fill(content.size(), from);
  }
  void add(u32 code, Span from) {
    u8* at = bytes.room(4);
    u8* end = write_char(at, code);
    bytes.extend_to(end);
    if (tracking) origin.fill(end - at, from);
  }
  void truncate(size_t size) {
    bytes.truncate(size);
    if (tracking) origin.truncate(size);
  }
  Text text() const {
    return {bytes.data(), checked_size(bytes.size()), tracking ? origin.data() : nullptr};
  }
  void reset() {
    bytes.reset();
    origin.reset();
  }
};

}  // namespace tokenloom
