#pragma once

#include <vector>

#include "lotcast/lotcast.h"

// Every SIMD target of this machine on one thread, and the best one on several.
inline const std::vector<lotcast::Device>& all_devices() {
  static const auto devices = [] {
    std::vector<lotcast::Device> opened;
    for (const std::string& simd : lotcast::default_device().describe().simd_targets) {
      opened.push_back(lotcast::open_device({{.threads = 1, .simd = simd}}));
    }
    opened.push_back(lotcast::open_device({{.threads = 3}}));
    return opened;
  }();
  return devices;
}
