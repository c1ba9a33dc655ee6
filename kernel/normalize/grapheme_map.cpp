// tokenizer.json's Precompiled: a cluster under six bytes is replaced whole by its shortest
// prefix in the map; any other, one character at a time.

#include "normalize/charsmap.h"
#include "normalize/graphemes.h"
#include "normalize/rewriters.h"
#include "vector/marks.h"

namespace tokenloom {
namespace {

// Hands out the source's origins in order, as tokenizers does. It forgets what is deleted before
// anything is written, so that all later origins lag; and it gives a deleted character's origin
// to an insertion just before it.
class Aligner {
 public:
  Aligner(const Text& text, TextBuilder& out) : text_(text), out_(out) {}

  void keep(u32 begin, u32 end) {
    if (begin == end) return;
    if (!out_.tracking || source_ == begin) {
      out_.copy(text_, begin, end);
      source_ = end;
      inserted_ = 0;
    } else {
      replace(begin, end, {text_.data + begin, end - begin});
    }
  }

  void replace(u32 begin, u32 end, std::span<const u8> content) {
    if (!out_.tracking) return out_.add(content, {});
    if (content.empty() && out_.bytes.empty()) return;
    if (content.empty() && inserted_) {
      std::fill_n(out_.origin.end() - inserted_, inserted_, text_.origin[source_]);
    }
    inserted_ = 0;
    for (size_t i = 0; i < content.size();) {
      const u32 width = char_width(content[i]);
      inserted_ = begin < end ? 0 : width;
      out_.add(content.subspan(i, width), text_.origin[inserted_ ? source_ - 1 : source_]);
      if (begin < end) consume(begin);
      i += width;
    }
    while (begin < end) consume(begin);
  }

 private:
  void consume(u32& position) {
    position += char_width(text_.data[position]);
    source_ += char_width(text_.data[source_]);
  }

  const Text& text_;
  TextBuilder& out_;
  u32 source_ = 0;
  // The width of the last character written, if it was an insertion.
  u32 inserted_ = 0;
};

class GraphemeMap final : public Rewriter {
 public:
  explicit GraphemeMap(const Section& section)
      : map_(section.text("charsmap")),
        triggers_(section["triggers"]),
        graphemes_(section["graphemes"]) {}

  Text rewrite(const Text& text, Scratch& scratch) const override {
    Marks marks(triggers_, text);
    TextBuilder& out = scratch.built;
    out.start(text);
    Aligner aligner(text, out);
    u32 written = 0;
    const auto try_replace = [&](u32 begin, u32 end) {
      u32 value = kNone;
      map_.each_prefix(text.data + begin, end - begin, [&](u32, u32 found) {
        value = found;
        return false;
      });
      if (value == kNone) return false;
      aligner.keep(written, begin);
      aligner.replace(begin, end, map_.replacement(value));
      written = end;
      return true;
    };
    for (u32 done = 0, next = marks.next(0); next < text.size; next = marks.next(done)) {
      for (done = graphemes_.start_before(text, done, next); done <= next;) {
        const u32 begin = std::exchange(done, graphemes_.end_of(text, done));
        if (done - begin < 6 && try_replace(begin, done)) continue;
        for (u32 at = begin; at < done; at += char_width(text.data[at])) {
          try_replace(at, at + char_width(text.data[at]));
        }
      }
    }
    if (written == 0) return text;
    aligner.keep(written, text.size);
    return out.text();
  }

 private:
  Charsmap map_;
  ClassTable triggers_;
  Graphemes graphemes_;
};

}  // namespace

std::unique_ptr<Rewriter> make_grapheme_map(const Section& section) {
  return std::make_unique<GraphemeMap>(section);
}

}  // namespace tokenloom
