// Redaction's door to Python.
#include "python/bridge.h"
#include "redact/clues.h"
#include "redact/escapes.h"

namespace tokenloom {
namespace {

using redact::Endings;
using redact::Place;
using redact::Rules;

Source characters_of(nb::handle text) {
  if (!PyUnicode_Check(text.ptr())) throw nb::type_error("Only str can be redacted.");
  return source_of(text);
}

std::vector<std::u32string> words_of(const nb::tuple& objects) {
  std::vector<std::u32string> words;
  for (const nb::handle object : objects) {
    const Source text = characters_of(object);
    if (text.count < 2) throw nb::value_error("A word to scan for is too short.");
    text.with_units([&](const auto* units) { words.emplace_back(units, units + text.count); });
  }
  return words;
}

Rules make_rules(const nb::bytes& plain, const nb::tuple& prefixes, const nb::tuple& names,
                 const nb::tuple& cues, const nb::tuple& numberings, u16 cue_reach) {
  if (plain.size() != 0x20000) throw nb::value_error("The table needs 65,536 entries of 16 bits.");
  std::vector<u16> table(0x10000), lower(0x10000);
  std::memcpy(table.data(), plain.data(), plain.size());
  for (u32 c = 0; c < lower.size(); ++c) lower[c] = Py_UNICODE_TOLOWER(c);
  return {std::move(table),
          std::move(lower),
          words_of(prefixes),
          Endings(words_of(names)),
          Endings(words_of(cues)),
          Endings(words_of(numberings)),
          cue_reach};
}

// As \w in Python's patterns.
bool is_word(char32_t c) { return c == '_' || Py_UNICODE_ISALNUM(c); }

template <class Char>
void scan_text(const Rules& rules, std::span<const Char> text, std::vector<Place>& places) {
  std::vector<Char> copy;
  redact::blank_escapes(text, 0, text.size(), is_word, [&](size_t i, char c) {
    if (copy.empty()) copy.assign(text.begin(), text.end());
    copy[i] = c;
  });
  redact::Scan(rules, copy.empty() ? text.data() : copy.data(), text.size(), places).run();
}

// A slice of the text as the scan reads it, with or without its escapes.
nb::object read_slice(const Rules& rules, nb::handle object, size_t first, size_t last,
                      bool escapes) {
  const Source text = characters_of(object);
  last = std::min(last, text.count), first = std::min(first, last);
  std::vector<Py_UCS4> slice;
  text.with_units([&](const auto* units) {
    slice.assign(units + first, units + last);
    if (escapes) return;
    redact::blank_escapes(std::span(units, text.count), first, last, is_word,
                          [&](size_t i, char c) { slice[i - first] = c; });
  });
  for (Py_UCS4& c : slice) c = c < 0x10000 ? rules.plain[c] : c;
  PyObject* made = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, slice.data(), slice.size());
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

nb::list scan(const Rules& rules, const nb::tuple& objects) {
  std::vector<Source> texts;
  for (const nb::handle object : objects) texts.push_back(characters_of(object));
  std::vector<Place> places;
  std::vector<size_t> owners;
  {
    nb::gil_scoped_release released;
    for (size_t number = 0; number < texts.size(); ++number) {
      const Source& text = texts[number];
      text.with_units(
          [&](const auto* units) { scan_text(rules, std::span(units, text.count), places); });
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
  nb::class_<Rules>(module, "ClueScanner")
      .def(nb::new_(&make_rules))
      .def("scan", &scan)
      .def("read", &read_slice);
}

}  // namespace tokenloom
