#pragma once

#include <weft/device.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "flags.h"
#include "formats/json.h"

namespace weft::cli {

class Job;

/// What the commands share: the device, the profile, and the choice between text and JSON.
class Session {
 public:
  Session();

  [[nodiscard]] Flag json_flag();
  [[nodiscard]] Flag device_flag();
  /// `own`, followed by --device, --precision, --memory, --threads and --profile.
  [[nodiscard]] Flags with_device_flags(Flags own);

  /// Takes the device `id`, if this machine has it and --device names no other.
  void prefer_device(const std::string& id);
  /// Takes the device and the threads that are this rank's share of the machine. A rank other than
  /// the first prints no result.
  void take_place_in(const Job& job);
  /// Opens the device at the first call, and says which one "auto" took.
  [[nodiscard]] const Device& device();
  [[nodiscard]] bool names_device() const { return device_name_.has_value(); }
  /// What --threads asks for: 0 for one per core.
  [[nodiscard]] int threads() const { return device_options_.threads; }
  /// What --precision asks for: nothing for "auto".
  [[nodiscard]] std::optional<Precision> asked_precision() const { return precision_; }
  /// What --precision asks for, else the device's fastest.
  [[nodiscard]] Precision precision();

  /// Starts the profile if --profile asks for one, and tells whether it does. A command calls this
  /// once its set-up is done.
  bool start_profile();

  [[nodiscard]] bool wants_json() const { return json_; }
  /// Writes text for people to stdout, but nothing under --json.
  void print(std::string_view text) const;
  /// Prints `result` under --json, unless one has been printed. A server does so once it listens.
  void announce(Json result);
  /// Reports the profile, and announces `result`.
  void finish(Json result);

  [[nodiscard]] double seconds_since_start() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool json_ = false;
  bool silent_ = false;
  bool is_announced_ = false;
  bool profile_ = false;
  bool profiling_ = false;
  std::optional<std::string> device_name_;
  DeviceOptions device_options_;
  std::optional<Precision> precision_;
  std::optional<Device> device_;
};

}  // namespace weft::cli
