#include "normalize/charsmap.h"

#include "core/text.h"

namespace tokenloom {
namespace {

[[noreturn]] void refuse() {
  throw InputError("The normalizer's character map is damaged. Get a fresh copy of the tokenizer.");
}

}  // namespace

Charsmap::Charsmap(std::string_view blob) {
  if (blob.empty()) return;
  if (blob.size() < 4 || load<u32>(blob.data()) > blob.size() - 4) refuse();
  units_ = blob.data() + 4;
  unit_count_ = load<u32>(blob.data()) / 4;
  strings_ = blob.substr(4 + load<u32>(blob.data()));
  for (auto rest = bytes_of(strings_); !rest.empty();) {
    const Sequence next = check_sequence(rest.data(), rest.size());
    if (!next.valid) refuse();
    rest = rest.subspan(next.width);
  }
}

std::span<const u8> Charsmap::replacement(u32 value) const {
  if (value >= strings_.size() || is_continuation(strings_[value])) refuse();
  const std::string_view rest = strings_.substr(value);
  return bytes_of(rest.substr(0, rest.find('\0')));
}

std::vector<u8> Charsmap::triggers() const {
  struct Place {
    u32 node, code, bytes_left;
    bool first;
  };
  std::vector<u8> triggers(kCodePoints);
  std::vector<bool> seen(unit_count_);
  std::vector<Place> pending{{root(), 0, 0, true}};
  for (u32 patience = 1 << 23; !pending.empty(); --patience) {
    if (patience == 0) refuse();
    const Place from = pending.back();
    pending.pop_back();
    for (u32 byte = from.bytes_left ? 0x80 : 1; byte < (from.bytes_left ? 0xC0u : 0xF5u); ++byte) {
      bool is_key;
      const u32 node = step(from.node, byte, is_key);
      if (node >= unit_count_ || (!from.bytes_left && is_continuation(byte))) continue;
      const u32 left = (from.bytes_left ? from.bytes_left : char_width(byte)) - 1;
      const u32 code =
          from.bytes_left ? from.code << 6 | (byte & 63) : byte & (left ? 63 >> left : 127);
      if (left) {
        // A key that ends inside a character would leave the rest of it behind.
        if (is_key) refuse();
        pending.push_back({node, code, left, from.first});
        continue;
      }
      if (code < kCodePoints && (is_key || !from.first)) triggers[code] = 1;
      if (!seen[node]) pending.push_back({node, 0, 0, false});
      seen[node] = true;
    }
  }
  return triggers;
}

}  // namespace tokenloom
