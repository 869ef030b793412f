// Checks a device's settings, and reads them from environment variables.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "backend/device.h"

namespace lotcast {
namespace {

constexpr const char* kOperation = "DeviceConfig";

std::string transformed(std::string text, int (*change)(int)) {
  for (char& letter : text) {
    letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  }
  return text;
}

// Checks each setting, after taking it from the environment if there is a prefix to look under.
class Reader {
 public:
  explicit Reader(const std::string* prefix) : prefix_(prefix) {}

  void read(DeviceSettings& settings) {
    choice("backend", settings.backend, backend::names());
    integer("index", settings.index, 0, 1023);
    integer("threads", settings.threads, 0, 1024);
    choice("simd", settings.simd, {"auto", "portable", "sse4", "avx2", "avx3", "neon"});
    integer("queues", settings.queues, 1, 2);
    integer("workspace_bytes", settings.workspace_bytes, 0, int64_t{1} << 48);
    std::string allow = settings.allow_fallback ? "1" : "0";
    choice("allow_fallback", allow, {"1", "true", "yes", "on", "0", "false", "no", "off"});
    settings.allow_fallback = allow == "1" || allow == "true" || allow == "yes" || allow == "on";
  }

 private:
  // Returns the setting's environment variable, trimmed, or `otherwise` if there is no prefix or
  // the variable is unset or blank. Sets name_ to what an error should call the setting.
  std::string look_up(const char* field, std::string otherwise) {
    name_ = field;
    if (prefix_ == nullptr) {
      return otherwise;
    }
    const bool joined = prefix_->empty() || prefix_->back() == '_';
    name_ = *prefix_ + (joined ? "" : "_") + transformed(field, std::toupper);
    const char* found = std::getenv(name_.c_str());
    const std::string value = found == nullptr ? "" : found;
    constexpr const char* kSpace = " \t\r\n";
    const size_t begin = value.find_first_not_of(kSpace);
    return begin == std::string::npos
               ? otherwise
               : value.substr(begin, value.find_last_not_of(kSpace) + 1 - begin);
  }

  void choice(const char* field, std::string& value, const std::vector<std::string_view>& all) {
    const std::string given = look_up(field, value);
    value = transformed(given, std::tolower);
    if (std::find(all.begin(), all.end(), value) == all.end()) {
      std::string names;
      for (const std::string_view name : all) {
        names += text(names.empty() ? "" : ", ", name);
      }
      fail(kOperation, name_, " must be one of ", names, ", but is \"", given, '"');
    }
  }

  void integer(const char* field, int64_t& value, int64_t least, int64_t most) {
    const std::string given = look_up(field, std::to_string(value));
    const char* end = given.data() + given.size();
    const auto [stop, error] = std::from_chars(given.data(), end, value);
    if (error != std::errc() || stop != end || value < least || value > most) {
      fail(kOperation, name_, " must be an integer in [", least, ", ", most, "], but is ", given);
    }
  }

  const std::string* prefix_;
  std::string name_;
};

}  // namespace

DeviceConfig::DeviceConfig(DeviceSettings settings) : settings_(std::move(settings)) {
  Reader(nullptr).read(settings_);
}

DeviceConfig DeviceConfig::from_env(const std::string& prefix, const DeviceConfig& defaults) {
  DeviceConfig config = defaults;
  Reader(&prefix).read(config.settings_);
  return config;
}

}  // namespace lotcast
