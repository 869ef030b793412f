// Devices, which say where calls run: the back end, its threads and its GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lotcast {

namespace backend {
struct State;
}

/// What open_device is asked for.
struct DeviceSettings {
  std::string backend = "auto";  ///< "auto", "cpu" or "cuda".
  int64_t index = 0;             ///< Which GPU to open.
  int64_t threads = 0;           ///< 0 follows OpenMP's setting, up to any CPU quota.
  std::string simd = "auto";     ///< "auto", "portable", "sse4", "avx2", "avx3" or "neon".
  int64_t queues = 1;            ///< 1 or 2. With 2, copies to a GPU have their own stream.
  int64_t workspace_bytes = 0;   ///< GPU scratch to reserve at once. 0 takes it on demand.
  bool allow_fallback = true;    ///< If false, settings that cannot be met are an error.

  bool operator==(const DeviceSettings&) const = default;
};

/// Settings that are known to be valid.
class DeviceConfig {
 public:
  DeviceConfig(DeviceSettings settings = {});

  /// Reads PREFIX_BACKEND, _INDEX, _THREADS, _SIMD, _QUEUES, _WORKSPACE_BYTES and
  /// _ALLOW_FALLBACK now. A variable that is unset or empty keeps the default.
  static DeviceConfig from_env(const std::string& prefix = "LOTCAST",
                               const DeviceConfig& defaults = {});

  const DeviceSettings& settings() const { return settings_; }

 private:
  DeviceSettings settings_;
};

struct GpuProperties {
  std::string name;
  int capability = 0;  ///< 90 for compute capability 9.0.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t shared_bytes = 0;  ///< The most shared memory that one CTA may have.
  bool clusters = false;     ///< Whether several CTAs can share a row.
};

struct DeviceDescription {
  DeviceSettings requested;
  DeviceSettings opened;
  std::vector<std::string> reasons;  ///< Why the two differ.
  std::string architecture;
  int cores = 0;
  std::vector<std::string> simd_targets;  ///< Those that this machine runs, best first.
  std::optional<GpuProperties> gpu;
};

/// An open device. Any number of threads may use it at once. Host arrays always run on the CPU.
class Device {
 public:
  explicit Device(std::shared_ptr<backend::State> state) : state_(std::move(state)) {}
  Device(Device&&) = default;
  Device& operator=(Device&& other) noexcept;
  ~Device() { close(); }

  DeviceDescription describe() const;
  /// Waits for the calls in progress, and for a GPU's work. Later calls throw std::runtime_error.
  void close() noexcept;
  bool closed() const;

  const std::shared_ptr<backend::State>& state() const;

 private:
  std::shared_ptr<backend::State> state_;
};

/// Receives the reason for a fallback. By default it goes to standard error.
using WarningHandler = std::function<void(const std::string&)>;

/// Falls back with a warning where the settings cannot be met, or throws std::runtime_error if
/// they forbid that.
Device open_device(const DeviceConfig& config = {}, const WarningHandler& warn = {});

/// The device of calls that name none. It is opened from the LOTCAST_* variables on first use,
/// and opens a GPU only when a call's arrays are there.
const Device& default_device();

}  // namespace lotcast
