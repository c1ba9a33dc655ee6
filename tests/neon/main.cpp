// Tests the kernel on ARM, without Python. The arguments are the files from write_cases.py.
#include <filesystem>
#include <iostream>

#include "checks.h"

int main(int count, char** arguments) try {
  using namespace tokenloom;
  if (count < 2) throw std::runtime_error("no files of cases were given");
  const Backend& chosen = backend();
  if (chosen.name != "neon") {
    throw std::runtime_error("the chosen backend is " + std::string(chosen.name));
  }
  use_backend("portable");
  compare_backends(chosen, backend());
  std::cout << "neon is the chosen backend, and agrees with the portable one" << std::endl;

  use_backend(chosen.name);
  for (int i = 1; i < count; ++i) {
    const size_t texts = replay_cases(arguments[i]);
    std::cout << std::filesystem::path(arguments[i]).filename().string() << ": " << texts
              << " texts have the reference's ids" << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << "FAILED: " << error.what() << '\n';
  return 1;
}
