// Reading's door to Python. Only making the objects needs the GIL.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/utf8_check.h"
#include "decode/transcode.h"
#include "python/bridge.h"
#include "read/json_lines.h"

namespace tokenloom {
namespace {

using Texts = std::vector<std::string_view>;

std::span<const u8> bytes_in(std::string_view text) {
  return {reinterpret_cast<const u8*>(text.data()), text.size()};
}

// `make` gives a new reference to each item.
template <class Make>
nb::object list_made_by(size_t count, Make make) {
  nb::object list = nb::steal(PyList_New(count));
  if (!list) throw nb::python_error();
  for (size_t i = 0; i < count; ++i) {
    PyObject* item = make(i);
    if (!item) throw nb::python_error();
    PyList_SET_ITEM(list.ptr(), i, item);
  }
  return list;
}

nb::object bytes_list(const Texts& texts) {
  return list_made_by(texts.size(), [&](size_t i) {
    return PyBytes_FromStringAndSize(texts[i].data(), texts[i].size());
  });
}

// Of valid UTF-8. No other thread knows of these objects yet, so they can be filled unlocked.
nb::object str_list(const Texts& texts, const std::vector<TextShape>& shapes) {
  std::vector<void*> units(texts.size());
  nb::object list = list_made_by(texts.size(), [&](size_t i) {
    PyObject* str = PyUnicode_New(shapes[i].characters, shapes[i].ceiling);
    if (str) units[i] = PyUnicode_DATA(str);
    return str;
  });
  nb::gil_scoped_release unlocked;
  for (size_t i = 0; i < texts.size(); ++i) transcode_text(bytes_in(texts[i]), shapes[i], units[i]);
  return list;
}

// None stands for what is empty. Equal neighbours share one object.
nb::object label_list(const Texts& texts) {
  PyObject* last = nullptr;
  return list_made_by(texts.size(), [&](size_t i) {
    if (texts[i].empty()) return Py_NewRef(Py_None);
    if (i && texts[i] == texts[i - 1]) return Py_NewRef(last);
    return last = PyUnicode_FromStringAndSize(texts[i].data(), texts[i].size());
  });
}

// The number of lines, each row's line counting from `first_line`, and the first `kept` fields'
// columns. The first has texts, and the others labels. None if any line is declined.
nb::object json_columns(const nb::bytes& block,
                        const std::vector<std::pair<std::string, u32>>& wanted, size_t kept,
                        size_t first_line, bool utf8) {
  if (kept == 0 || kept > wanted.size()) throw nb::value_error("no such columns");
  std::vector<JsonField> fields;
  for (const auto& [key, kinds] : wanted) fields.push_back({key, kinds});
  const std::string_view lines = view_of(block);
  JsonRows rows;
  std::vector<TextShape> shapes;
  rows.columns.resize(kept);
  const Texts& texts = rows.columns[0];
  const bool is_sound = [&] {
    nb::gil_scoped_release unlocked;
    if (!read_json_lines(lines, fields, rows)) return false;
    for (size_t i = 0; !utf8 && i < texts.size(); ++i)
      shapes.push_back(measure_text(bytes_in(texts[i])));
    return true;
  }();
  if (!is_sound) return nb::none();
  nb::list columns;
  columns.append(utf8 ? bytes_list(texts) : str_list(texts, shapes));
  for (size_t field = 1; field < kept; ++field) columns.append(label_list(rows.columns[field]));
  const nb::object numbers = list_made_by(
      rows.lines.size(), [&](size_t i) { return PyLong_FromSize_t(first_line + rows.lines[i]); });
  return nb::make_tuple(rows.line_count, numbers, columns);
}

}  // namespace

void bind_reading(nb::module_& module) {
  module.attr("JSON_ABSENT") = u32{kJsonAbsent};
  module.attr("JSON_NULL") = u32{kJsonNull};
  module.attr("JSON_STRING") = u32{kJsonString};
  module.attr("JSON_INTEGER") = u32{kJsonInteger};
  module.def("json_columns", &json_columns);
  module.def("is_utf8", [](const nb::bytes& text) {
    return is_utf8(bytes_in(view_of(text)).data(), text.size());
  });
}

}  // namespace tokenloom
