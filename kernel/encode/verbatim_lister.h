// Lists the tokens that tokenizers spells by the text that they matched, whatever their id.
#pragma once

#include "encode/walker.h"

namespace tokenloom {

// These are the added tokens, and those with the id `unknown` unless that is kNone.
class VerbatimLister final : public Walker {
 public:
  struct Entry {
    std::string text;
    // An added token's word, which it has to itself; kNone for an unknown token.
    u32 word;
  };

  VerbatimLister(const Pipeline& pipeline, u32 unknown) : Walker(pipeline), unknown_(unknown) {}

  std::vector<Entry> list(const Source& source, const Call& call) {
    walk(source, call, false);
    return std::move(entries_);
  }

 private:
  void on_added(u32, const Text& text) override {
    entries_.push_back({std::string(text.view()), words_ - 1});
  }

  void on_word(const Text& text) override {
    if (unknown_ == kNone) return;
    Text word = text;
    u32 start = 0;
    for (const Token& token : run_model(word)) {
      const u32 end = std::min(token.end, word.size);
      if (token.id == unknown_) {
        entries_.push_back({std::string(word.slice(start, end).view()), kNone});
      }
      start = end;
    }
  }

  u32 unknown_;
  std::vector<Entry> entries_;
};

}  // namespace tokenloom
