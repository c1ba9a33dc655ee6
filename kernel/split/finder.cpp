#include "split/finder.h"

#include "vector/marks.h"

namespace tokenloom {

Finder::Finder(const Section& section, const HostFinder& host)
    : source_(section.utf8("source")), host_(host) {
  if (section["automaton"].has("transitions")) {
    automaton_.emplace(section["automaton"]);
    starters_.emplace(section["starters"]);
  }
  if (section.has("leading")) numbers_.emplace(section);
  if (section["terms"].has("count")) terms_.emplace(section["terms"]);
}

void Finder::find(const Text& text, Callback<void(u32, u32)> found) const {
  if (numbers_) return numbers_->find(text, found);
  if (terms_) return terms_->find(text, found);
  if (!automaton_) {
    for (const Span& match : host_(source_, text.view())) found(match.start, match.end);
    return;
  }
  // A pattern such as a+b reads a long run again from each of its characters.
  const u64 patience = (u64{1} << 28) + u64{64} * text.size;
  u64 reread = 0;
  Marks starters(*starters_, text);
  for (u32 position = 0; position < text.size;) {
    const auto [end, reached] = automaton_->scan(text, position);
    reread += reached - end;
    if (reread > patience) {
      throw InputError("The pattern " + std::string(source_) +
                       " takes quadratic time on this text. Cut the text or simplify the pattern.");
    }
    if (end > position) found(position, end);
    position = end > position ? end : starters.next(position + 1);
  }
}

}  // namespace tokenloom
