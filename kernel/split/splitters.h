// Every way of cutting text, each made from its tables.
#pragma once

#include <memory>

#include "core/stage.h"
#include "split/finder.h"

namespace tokenloom {

// The GPT-2, cl100k and o200k families of patterns, by bit masks.
std::unique_ptr<Splitter> make_word_splitter(const Section& section);

// Runs of one class, by bit masks.
std::unique_ptr<Splitter> make_run_splitter(const Section& section);

// The matches of any pattern, with any of tokenizer.json's behaviours.
std::unique_ptr<Splitter> make_match_splitter(const Section& section, const HostFinder& host);

std::unique_ptr<Splitter> make_script_splitter(const Section& section);
std::unique_ptr<Splitter> make_length_splitter(const Section& section);

}  // namespace tokenloom
