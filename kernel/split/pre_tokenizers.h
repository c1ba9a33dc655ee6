// Every way of cutting text, each made from its tables.
#pragma once

#include <memory>

#include "core/stage.h"
#include "split/finder.h"

namespace tokenloom {

// The GPT-2, cl100k and o200k families of patterns, by bit masks.
std::unique_ptr<PreTokenizer> make_word_pre_tokenizer(const Section& section);

// Runs of one class, by bit masks.
std::unique_ptr<PreTokenizer> make_run_pre_tokenizer(const Section& section);

// The matches of any pattern, with any of tokenizer.json's behaviours.
std::unique_ptr<PreTokenizer> make_match_pre_tokenizer(const Section& section,
                                                       const HostFinder& host);

// Leaves a text whole if it is one of those listed, and gives any other to `inner`.
std::unique_ptr<PreTokenizer> make_passing_pre_tokenizer(const Section& section,
                                                         std::unique_ptr<PreTokenizer> inner);

std::unique_ptr<PreTokenizer> make_script_pre_tokenizer(const Section& section);
std::unique_ptr<PreTokenizer> make_length_pre_tokenizer(const Section& section);

}  // namespace tokenloom
