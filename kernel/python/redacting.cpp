#include "python/redacting.h"

#include <cstring>

#include "redact/clues.h"

namespace tokenloom {
namespace {

namespace nb = nanobind;
using redact::Place;
using redact::Rules;

struct Text {
  const void* data;
  size_t size;
  int width;
};

Text text_of(nb::handle text) {
  PyObject* object = text.ptr();
  if (!PyUnicode_Check(object)) throw nb::type_error("Only str can be redacted.");
  return {PyUnicode_DATA(object), static_cast<size_t>(PyUnicode_GET_LENGTH(object)),
          static_cast<int>(PyUnicode_KIND(object))};
}

std::u32string word_of(nb::handle word, size_t shortest) {
  const Text text = text_of(word);
  if (text.size < shortest) throw nb::value_error("A word to scan for is too short.");
  std::u32string points;
  for (size_t i = 0; i < text.size; ++i) points += PyUnicode_READ(text.width, text.data, i);
  return points;
}

Rules make_rules(const nb::bytes& plain, const nb::tuple& prefixes, const nb::tuple& names) {
  Rules rules;
  rules.plain.resize(0x10000);
  if (plain.size() != 0x20000) throw nb::value_error("The table needs 65,536 entries of 16 bits.");
  std::memcpy(rules.plain.data(), plain.data(), plain.size());
  for (const nb::handle name : names) rules.names.push_back(word_of(name, 1));
  for (const nb::handle prefix : prefixes) {
    const auto& word = rules.prefixes.emplace_back(word_of(prefix, 3));
    rules.starts_prefix[Rules::roll(Rules::roll(Rules::roll(0, word[0]), word[1]), word[2])] = true;
  }
  return rules;
}

template <class Char>
void scan_as(const Rules& rules, const Text& text, std::vector<Place>& places) {
  redact::Scan<Char>(rules, static_cast<const Char*>(text.data), text.size, places).run();
}

nb::list scan(const Rules& rules, const nb::tuple& objects) {
  std::vector<Text> texts;
  for (const nb::handle object : objects) texts.push_back(text_of(object));
  std::vector<Place> places;
  std::vector<size_t> owners;
  {
    nb::gil_scoped_release released;
    for (size_t number = 0; number < texts.size(); ++number) {
      const Text& text = texts[number];
      if (text.width == 1) scan_as<Py_UCS1>(rules, text, places);
      if (text.width == 2) scan_as<Py_UCS2>(rules, text, places);
      if (text.width == 4) scan_as<Py_UCS4>(rules, text, places);
      owners.resize(places.size(), number);
    }
  }
  nb::list rows;
  for (size_t i = 0; i < places.size(); ++i) {
    const auto [start, end, clue] = places[i];
    rows.append(nb::make_tuple(owners[i], start, end, static_cast<int>(clue)));
  }
  return rows;
}

}  // namespace

void bind_redacting(nb::module_& module) {
  nb::class_<Rules>(module, "ClueScanner").def(nb::new_(&make_rules)).def("scan", &scan);
}

}  // namespace tokenloom
