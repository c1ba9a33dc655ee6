// Skips through a text to the characters that a class table singles out.
#pragma once

#include "core/text.h"
#include "vector/backend.h"

namespace tokenloom {

class Marks {
 public:
  Marks(const ClassTable& table, const Text& text) : table_(table), text_(text) {}

  // The first character at or after `from` whose class is not 0, or the text's size.
  // `from` must never go back.
  u32 next(u32 from) {
    while (from < text_.size) {
      if (from >= end_) refill(from);
      const u32 offset = from - begin_;
      const Block& block = blocks_[offset / 64];
      const u64 marked = (block.any() & ~block.continuation) >> offset % 64;
      if (marked) return from + std::countr_zero(marked);
      from += 64 - offset % 64;
    }
    return text_.size;
  }

 private:
  static constexpr u32 kBlocks = 32;

  void refill(u32 from) {
    begin_ = from;
    end_ = from + std::min(kBlocks * 64, text_.size - from);
    backend().classify(table_, text_.data + begin_, end_ - begin_, blocks_);
  }

  const ClassTable& table_;
  Text text_;
  u32 begin_ = 0, end_ = 0;
  Block blocks_[kBlocks];
};

}  // namespace tokenloom
