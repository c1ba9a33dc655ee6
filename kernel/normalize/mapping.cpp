// Rewrites characters one by one. Python fuses any run of such steps into one table.
#include <vector>

#include "normalize/rewriters.h"
#include "vector/marks.h"

namespace tokenloom {
namespace {

// Class 1 marks a character to replace. Class 2 marks one for which the fused table is not exact,
// since a decomposition may reorder it: a text that holds one takes the separate steps.
class Mapping final : public Rewriter {
 public:
  explicit Mapping(const Section& section)
      : table_(section["classes"]), rows_(section["rows"]), pool_(bytes_of(section.utf8("pool"))) {
    const auto is_sound = [&](u32 row) {
      const u32 start = row >> 8, size = row & 255;
      if (size == kSpaced) return 2 * start + 4 <= kLongestRow;
      return size <= kLongestRow && start + size <= pool_.size() &&
             is_boundary(pool_.data(), start, pool_.size()) &&
             is_boundary(pool_.data(), start + size, pool_.size());
    };
    section.require(std::ranges::all_of(rows_.values(), is_sound), "rows");
    if (section.has("reorders")) {
      before_ = make_mapping(section["before"]);
      form_ = make_unicode_form(section["form"]);
      after_ = make_mapping(section["after"]);
    }
  }

  Text rewrite(const Text& text, Scratch& scratch) const override {
    const u32 first = Marks(table_, text).next(0);
    if (first == text.size) return text;
    TextBuilder& out = scratch.built;
    out.start(text);
    out.copy(text, 0, first);
    const Text rest = text.slice(first, text.size);
    const bool exact = text.origin ? replace_all<true>(rest, out) : replace_all<false>(rest, out);
    return exact ? out.text() : take_steps(text, scratch.outset, out);
  }

 private:
  static constexpr u32 kLongestRow = 64;
  // In place of a size: the character stays, between as many spaces as the row's place says.
  static constexpr u32 kSpaced = 255;
  static constexpr u32 kBlocks = 32;

  template <bool kTracking>
  bool replace_all(const Text& text, TextBuilder& out) const {
    Block blocks[kBlocks];
    u32 copied = 0;
    for (u32 first = 0; first < text.size; first += 64) {
      if (first % (kBlocks * 64) == 0) {
        backend().classify(table_, text.data + first, std::min(kBlocks * 64, text.size - first),
                           blocks);
      }
      const Block& block = blocks[first / 64 % kBlocks];
      if (block.planes[1] && form_) return false;
      u8* to = out.bytes.room(64 * kLongestRow);
      // Copies are of one fixed width, which is faster than branching on their true sizes.
      const auto copy_until = [&](u32 stop) {
        std::memcpy(to, text.data + copied, 64);
        if constexpr (kTracking) out.origin.append(text.origin + copied, stop - copied);
        to += stop - copied;
      };
      for (u64 marked = block.planes[0] & ~block.continuation; marked; marked &= marked - 1) {
        const u32 at = first + std::countr_zero(marked);
        copy_until(at);
        const Char old = read_char(text.data + at);
        const u32 row = rows_[old.code];
        u32 size = row & 255;
        if (size == kSpaced) {
          size = old.width + 2 * (row >> 8);
          std::memset(to, ' ', kLongestRow);
          store(to + (row >> 8), load<u32>(text.data + at));
          store<u32>(to + (row >> 8) + old.width, 0x20202020);
        } else {
          std::memcpy(to, pool_.data() + (row >> 8), 16);
          if (size > 16) std::memcpy(to, pool_.data() + (row >> 8), size);
        }
        if constexpr (kTracking) out.origin.fill(size, text.origin[at]);
        to += size;
        copied = at + old.width;
      }
      const u32 stop = std::max(copied, std::min(first + 64, text.size));
      copy_until(stop);
      copied = stop;
      out.bytes.extend_to(to);
      out.check_growth();
    }
    return true;
  }

  Text take_steps(Text text, Span outset, TextBuilder& out) const {
    Scratch scratch[3];
    Scratch* next = scratch;
    for (const Rewriter* step : {before_.get(), form_.get(), after_.get()}) {
      next->outset = outset;
      if (text.size) text = step->rewrite(text, *next++);
    }
    out.start(text);
    out.copy(text, 0, text.size);
    return out.text();
  }

  ClassTable table_;
  // Each replacement's place in the pool times 256, plus its size.
  CodeTable<u32> rows_;
  std::span<const u8> pool_;
  std::unique_ptr<Rewriter> before_, form_, after_;
};

}  // namespace

std::unique_ptr<Rewriter> make_mapping(const Section& section) {
  return std::make_unique<Mapping>(section);
}

}  // namespace tokenloom
