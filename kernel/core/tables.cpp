#include "core/tables.h"

namespace tokenloom {
namespace {

size_t padded(size_t size) { return (size + kPadding + 63) / 64 * 64; }

}  // namespace

Tables::Tables(std::map<std::string, u64> numbers, std::map<std::string, std::string_view> arrays)
    : numbers_(std::move(numbers)), arrays_(std::move(arrays)) {
  size_t total = 0;
  for (const auto& [name, bytes] : arrays_) total += padded(bytes.size());
  memory_ = Pages(total);
  char* to = reinterpret_cast<char*>(memory_.data());
  for (auto& [name, bytes] : arrays_) {
    std::copy(bytes.begin(), bytes.end(), to);
    bytes = {to, bytes.size()};
    to += padded(bytes.size());
  }
}

bool Section::has(const std::string& name) const {
  return tables_->numbers_.contains(path_ + name) || tables_->arrays_.contains(path_ + name);
}

u32 Section::number(const std::string& name) const {
  const auto found = tables_->numbers_.find(path_ + name);
  require(found != tables_->numbers_.end() && found->second <= kNone, name);
  return found->second;
}

std::string_view Section::text(const std::string& name) const {
  const auto found = tables_->arrays_.find(path_ + name);
  require(found != tables_->arrays_.end(), name);
  return found->second;
}

void Section::require(bool condition, const std::string& name) const {
  if (!condition)
    throw InputError("The compiled table " + path_ + name + " is missing or damaged.");
}

}  // namespace tokenloom
