// Lists what a pipeline would hand to its model, and the added tokens between.
#pragma once

#include "encode/walker.h"

namespace tokenloom {

class PieceLister final : public Walker {
 public:
  using Walker::Walker;

  // An added token has its id, and any other piece kNone.
  using Piece = std::pair<std::string, u32>;

  std::vector<Piece> list(const Source& source, const Call& call) {
    pieces_.clear();
    walk(source, call, false);
    return std::move(pieces_);
  }

 private:
  void on_added(u32 id, const Text&) override { pieces_.emplace_back("", id); }
  void on_word(const Text& word) override { pieces_.emplace_back(word.view(), kNone); }

  std::vector<Piece> pieces_;
};

}  // namespace tokenloom
