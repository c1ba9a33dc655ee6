#include "python/bridge.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

namespace tokenloom {
namespace {

Tables copy_tables(const nb::dict& tables) {
  std::map<std::string, u64> numbers;
  std::map<std::string, std::string_view> arrays;
  for (const auto [key, value] : tables) {
    const auto name = nb::cast<std::string>(key);
    if (PyLong_Check(value.ptr())) {
      numbers[name] = PyLong_AsUnsignedLongLongMask(value.ptr());
      continue;
    }
    // The dictionary keeps the memory alive for as long as it takes to copy it.
    arrays[name] = ExportedBuffer(value).text();
  }
  return Tables(std::move(numbers), std::move(arrays));
}

}  // namespace

std::shared_ptr<const Pipeline> make_pipeline(nb::dict tables, nb::object host) {
  // The pipeline is made and destroyed with the GIL held, so it may own a Python object.
  const HostFinder finder = [host](std::string_view pattern, std::string_view text) {
    nb::gil_scoped_acquire gil;
    const nb::object found =
        host(nb::bytes(pattern.data(), pattern.size()), nb::bytes(text.data(), text.size()));
    std::vector<Span> spans;
    for (const auto& [start, end] : nb::cast<std::vector<std::pair<u32, u32>>>(found)) {
      spans.push_back({start, end});
    }
    return spans;
  };
  return std::make_shared<const Pipeline>(copy_tables(tables), finder);
}

Source source_of(nb::handle text, Py_ssize_t position) {
  PyObject* object = text.ptr();
  if (PyUnicode_Check(object)) {
    const int width = PyUnicode_KIND(object);
    const Source::Kind kind = PyUnicode_IS_ASCII(object) ? Source::kAscii
                              : width == 1               ? Source::kLatin1
                              : width == 2               ? Source::kUcs2
                                                         : Source::kUcs4;
    return {PyUnicode_DATA(object), static_cast<size_t>(PyUnicode_GET_LENGTH(object)), kind};
  }
  if (PyBytes_Check(object)) {
    return {PyBytes_AS_STRING(object), static_cast<size_t>(PyBytes_GET_SIZE(object)),
            Source::kBytes};
  }
  const std::string type = Py_TYPE(object)->tp_name;
  if (position >= 0) {
    throw InputError("Text " + std::to_string(position) + " is of type " + type +
                     ". Give str or bytes.");
  }
  throw InputError("The text is of type " + type +
                   ". Give str or bytes, or use encode_batch for a list of texts.");
}

std::vector<Source> sources_of(const nb::tuple& texts) {
  std::vector<Source> sources;
  sources.reserve(texts.size());
  for (const nb::handle text : texts) sources.push_back(source_of(text, sources.size()));
  return sources;
}

std::function<void()> signal_poller() {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread costs milliseconds, so it must be rare.
  return [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(100)) return;
    nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    last = Clock::now();
  };
}

}  // namespace tokenloom
