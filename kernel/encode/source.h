// A caller's text as it lies in their memory, and how it becomes the kernel's padded UTF-8.
#pragma once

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
};

// With `tracking`, origins count characters, and each invalid byte as one. Invalid bytes are
// escaped with `keep_bytes`, and replaced otherwise. Returns whether any was escaped.
bool read_source(const Source& source, bool tracking, bool keep_bytes, TextBuilder& out);

}  // namespace tokenloom
