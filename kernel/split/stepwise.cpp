// The pre-tokenizers that go one match or one character at a time.
#include "split/pre_tokenizers.h"

namespace tokenloom {
namespace {

// The text alternates between matches and the gaps around them. Each is a segment.
class MatchPreTokenizer final : public PreTokenizer {
 public:
  MatchPreTokenizer(const Section& section, const HostFinder& host)
      : finder_(section["pattern"], host),
        invert_(section.flag("invert")),
        removes_(section.flag("removes")),
        joins_(section.array<u8>("joins", 4)) {}

  void split(const Text& text, Scratch& scratch, EmitPieces emit) const override {
    PieceQueue queue(scratch, emit);
    u32 begin = 0, end = 0;
    bool last_matched = false;
    const auto segment = [&](u32 stop, bool matched) {
      if (!joins_[2 * last_matched + matched]) queue.add(std::exchange(begin, end), end);
      if (removes_ && matched) begin = stop;
      end = stop;
      last_matched = matched;
    };
    finder_.find(text, [&](u32 start, u32 stop) {
      if (start > end) segment(start, invert_);
      segment(stop, !invert_);
    });
    if (text.size > end) segment(text.size, invert_);
    queue.add(begin, end);
    queue.flush();
  }

 private:
  Finder finder_;
  bool invert_, removes_;
  // Whether a segment joins the one before it, by which of the two are matches.
  const u8* joins_;
};

// Script 0 joins whatever is before it, and is lost at the start, as in tokenizers.
class ScriptPreTokenizer final : public PreTokenizer {
 public:
  explicit ScriptPreTokenizer(const Section& section) : scripts_(section["scripts"]) {}

  void split(const Text& text, Scratch& scratch, EmitPieces emit) const override {
    PieceQueue queue(scratch, emit);
    u32 begin = text.size, current = 0;
    for (u32 at = 0; at < text.size; at += char_width(text.data[at])) {
      const u32 script = scripts_[read_char(text.data + at).code];
      if (script == 0 || script == current) continue;
      queue.add(std::exchange(begin, at), at);
      current = script;
    }
    queue.add(begin, text.size);
    queue.flush();
  }

 private:
  CodeTable<u8> scripts_;
};

class LengthPreTokenizer final : public PreTokenizer {
 public:
  explicit LengthPreTokenizer(const Section& section) : length_(section.number("length")) {
    section.require(length_ > 0, "length");
  }

  void split(const Text& text, Scratch& scratch, EmitPieces emit) const override {
    PieceQueue queue(scratch, emit);
    for (u32 at = 0; at < text.size;) {
      const u32 begin = at;
      for (u32 i = 0; i < length_ && at < text.size; ++i) at += char_width(text.data[at]);
      queue.add(begin, at);
    }
    queue.flush();
  }

 private:
  u32 length_;
};

class PassingPreTokenizer final : public PreTokenizer {
 public:
  PassingPreTokenizer(const Section& section, std::unique_ptr<PreTokenizer> inner)
      : trie_(section, "trie", section.number("count")), inner_(std::move(inner)) {}

  void split(const Text& text, Scratch& scratch, EmitPieces emit) const override {
    if (trie_.longest_prefix(text.data, text.size).size < text.size)
      return inner_->split(text, scratch, emit);
    PieceQueue queue(scratch, emit);
    queue.add(0, text.size);
    queue.flush();
  }

 private:
  Trie trie_;
  std::unique_ptr<PreTokenizer> inner_;
};

}  // namespace

std::unique_ptr<PreTokenizer> make_passing_pre_tokenizer(const Section& section,
                                                         std::unique_ptr<PreTokenizer> inner) {
  return std::make_unique<PassingPreTokenizer>(section, std::move(inner));
}

std::unique_ptr<PreTokenizer> make_match_pre_tokenizer(const Section& section,
                                                       const HostFinder& host) {
  return std::make_unique<MatchPreTokenizer>(section, host);
}

std::unique_ptr<PreTokenizer> make_script_pre_tokenizer(const Section& section) {
  return std::make_unique<ScriptPreTokenizer>(section);
}

std::unique_ptr<PreTokenizer> make_length_pre_tokenizer(const Section& section) {
  return std::make_unique<LengthPreTokenizer>(section);
}

}  // namespace tokenloom
