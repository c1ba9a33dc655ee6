// Unicode normalization. Only the stretches around characters that it may change are rebuilt.
#include "normalize/rewriters.h"
#include "vector/marks.h"

namespace tokenloom {
namespace {

constexpr u32 kSyllables = 0xAC00, kLeads = 0x1100, kVowels = 0x1161, kTails = 0x11A7;
constexpr u32 kLeadCount = 19, kVowelCount = 21, kTailCount = 28;
constexpr u32 kSyllableCount = kLeadCount * kVowelCount * kTailCount;

// A code point, with how many characters of the source it stands for in the bits above.
constexpr u32 kCodeMask = (1 << 21) - 1, kOneSource = 1 << 21;

class UnicodeForm final : public Rewriter {
 public:
  explicit UnicodeForm(const Section& section)
      : unstable_(section["unstable"]),
        combining_(section["combining"]),
        rows_(section["rows"]),
        pool_(section.array<u32>("pool")),
        pairs_(section.array<u64>("pairs")),
        composes_(section.flag("composes")) {
    const auto fits = [&](u32 row) { return (row >> 8) + (row & 255) <= pool_.size(); };
    const auto is_character = [](u32 code) { return code < kCodePoints && !is_surrogate(code); };
    const auto made_by = [](u64 pair) -> u32 { return pair & kCodeMask; };
    section.require(std::ranges::all_of(rows_.values(), fits), "rows");
    section.require(std::ranges::all_of(pool_, is_character), "pool");
    section.require(std::ranges::all_of(pairs_, is_character, made_by), "pairs");
  }

  Text rewrite(const Text& text, Scratch& scratch) const override {
    Marks marks(unstable_, text);
    u32 next = marks.next(0), done = 0;
    if (next == text.size) return text;
    TextBuilder& out = scratch.built;
    out.start(text);
    Buffer<u32>& codes = scratch.begins;
    for (; next < text.size; next = marks.next(done)) {
      // The stable character before may still take a mark.
      const u32 begin = next > done ? char_before(text.data, next) : next;
      out.copy(text, done, begin);
      codes.clear();
      for (done = begin; done < text.size;) {
        const Char old = read_char(text.data + done);
        if (done > next && !unstable_.classes[old.code]) break;
        decompose(old.code, codes);
        done += old.width;
      }
      reorder(codes);
      if (composes_) compose(codes);
      write(codes, text, begin, scratch);
    }
    out.copy(text, done, text.size);
    return out.text();
  }

 private:
  u32 class_of(u32 entry) const { return combining_[entry & kCodeMask]; }

  void decompose(u32 code, Buffer<u32>& codes) const {
    const size_t first = codes.size();
    if (const u32 index = code - kSyllables; index < kSyllableCount) {
      codes.push(kLeads + index / (kVowelCount * kTailCount));
      codes.push(kVowels + index / kTailCount % kVowelCount);
      if (index % kTailCount) codes.push(kTails + index % kTailCount);
    } else if (const u32 row = rows_[code]; row & 255) {
      codes.append(pool_.data() + (row >> 8), row & 255);
    } else {
      codes.push(code);
    }
    codes[first] += kOneSource;
  }

  void reorder(Buffer<u32>& codes) const {
    const auto by_class = [&](u32 entry) { return class_of(entry); };
    for (u32* run = codes.begin(); run < codes.end();) {
      u32* stop = std::find_if(run, codes.end(), [&](u32 entry) { return class_of(entry) == 0; });
      if (!std::ranges::is_sorted(run, stop, {}, by_class)) {
        std::ranges::stable_sort(run, stop, {}, by_class);
      }
      run = stop + 1;
    }
  }

  u32 composite(u32 first, u32 second) const {
    if (first - kLeads < kLeadCount && second - kVowels < kVowelCount) {
      return kSyllables + ((first - kLeads) * kVowelCount + second - kVowels) * kTailCount;
    }
    if (first - kSyllables < kSyllableCount && (first - kSyllables) % kTailCount == 0 &&
        second - kTails - 1 < kTailCount - 1) {
      return first + second - kTails;
    }
    const u64 key = u64{second} << 21 | first;
    const auto found = std::ranges::lower_bound(pairs_, key << 21);
    return found != pairs_.end() && *found >> 21 == key ? *found & kCodeMask : kNone;
  }

  void compose(Buffer<u32>& codes) const {
    u32* starter = nullptr;
    u32* kept = codes.begin();
    u32 last_class = 0;
    for (const u32 entry : codes) {
      const u32 kind = class_of(entry);
      if (starter && (starter + 1 == kept || last_class < kind)) {
        if (const u32 made = composite(*starter & kCodeMask, entry & kCodeMask); made != kNone) {
          *starter = (*starter & ~kCodeMask) + (entry & ~kCodeMask) + made;
          continue;
        }
      }
      if (kind == 0) starter = kept;
      last_class = kind;
      *kept++ = entry;
    }
    codes.extend_to(kept);
  }

  static void write(const Buffer<u32>& codes, const Text& text, u32 source, Scratch& scratch) {
    for (const u32 entry : codes) {
      u32 sources = entry / kOneSource;
      Span from = scratch.outset;
      if (text.origin) {
        if (sources || source) from = text.origin[sources ? source : source - 1];
        for (; sources; --sources) source += char_width(text.data[source]);
      }
      scratch.built.add(entry & kCodeMask, from);
    }
  }

  // Marks each character that may change, move, or join the one before it.
  ClassTable unstable_;
  CodeTable<u8> combining_;
  // Each decomposition's place in the pool times 256, plus its length.
  CodeTable<u32> rows_;
  std::span<const u32> pool_;
  // Sorted triples of 21 bits: second, first, composite.
  std::span<const u64> pairs_;
  bool composes_;
};

}  // namespace

std::unique_ptr<Rewriter> make_unicode_form(const Section& section) {
  return std::make_unique<UnicodeForm>(section);
}

}  // namespace tokenloom
