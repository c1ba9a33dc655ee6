// UTF-8 to fixed-width characters, quick where most of the text is ASCII.
#pragma once

#include <span>

#include "core/basics.h"

namespace tokenloom {

// What a text needs for storage. Both figures are exact if the text is valid UTF-8.
struct TextShape {
  size_t characters;
  u32 ceiling;  // The lowest of 0x7F, 0xFF, 0xFFFF and 0x10FFFF that no character exceeds.
};

TextShape measure_text(std::span<const u8> text);

// Fills `units`, whose number and width come from measure_text. False if `text` is not valid UTF-8.
bool transcode_text(std::span<const u8> text, TextShape shape, void* units);

// Overwrites each byte that is no part of a character with 0xFF, which decodes to one U+FFFD.
void isolate_invalid_bytes(std::span<u8> text);

// The same for the last character alone, so that no later byte can complete it.
void isolate_unfinished_character(std::span<u8> text);

}  // namespace tokenloom
