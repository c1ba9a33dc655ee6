// A caller's text as it lies in their memory, and how it becomes the kernel's padded UTF-8.
#pragma once

#include <array>
#include <vector>

#include "core/text.h"

namespace tokenloom {

struct Source {
  enum Kind : u8 { kAscii, kLatin1, kUcs2, kUcs4, kBytes };

  const void* units;
  size_t count;
  Kind kind;
  // A long text may come in parts: only the first opens it, and only the last closes it.
  bool opens = true, closes = true;

  Source part(size_t start, size_t end) const {
    const size_t width = kind == kUcs4 ? 4 : kind == kUcs2 ? 2 : 1;
    return {static_cast<const u8*>(units) + start * width, end - start, kind, start == 0,
            end == count};
  }

  // Calls visit(units) with the units at their own width.
  template <class F>
  auto with_units(F visit) const {
    if (kind == kUcs4) return visit(static_cast<const u32*>(units));
    if (kind == kUcs2) return visit(static_cast<const u16*>(units));
    return visit(static_cast<const u8*>(units));
  }
};

// A text's number, where one part of it ends, and where the next starts.
using Seam = std::array<size_t, 3>;

// The texts, each in as many parts as its seams make. The seams are in order.
std::vector<Source> cut_at(std::span<const Seam> seams, std::vector<Source> texts);

// With `tracking`, origins count characters, and each invalid byte as one. Invalid bytes are
// escaped with `keep_bytes`, and replaced otherwise. Returns whether any was escaped.
bool read_source(const Source& source, bool tracking, bool keep_bytes, TextBuilder& out);

}  // namespace tokenloom
