#include "session.h"

#include <utility>

#include "job.h"
#include "profile.h"
#include "terminal.h"

namespace weft::cli {
namespace {

void check_device_name(const std::string& name) {
  const std::vector<std::string> parts = split(name, ':');
  const bool is_gpu = parts[0] == "webgpu" || parts[0] == "vulkan";
  const bool is_numbered = parts.size() == 2 && !parts[1].empty() &&
                           parts[1].find_first_not_of("0123456789") == std::string::npos;
  if (name == "auto" || name == "cpu" || (is_gpu && (parts.size() == 1 || is_numbered))) return;
  throw UsageError("--device takes auto, cpu, webgpu[:N] or vulkan[:N], not \"", name, "\"");
}

}  // namespace

Session::Session() {
  device_options_.on_overflow = [] {
    note(
        "The GPU's memory is full, so the rest goes to the host's, which is slower; a smaller "
        "model, --type or --context would avoid that");
  };
}

Flag Session::json_flag() { return switch_flag("--json", json_, "Print the result as JSON"); }

Flag Session::device_flag() {
  return {.name = "--device",
          .value_name = "NAME",
          .help =
              "cpu, webgpu[:N] or vulkan[:N] (default: auto, which is the fastest real GPU, "
              "unless the CPU is faster)",
          .accept = [this](const std::string& name) {
            check_device_name(name);
            device_name_ = name;
          }};
}

Flags Session::with_device_flags(Flags own) {
  own.push_back(device_flag());
  own.push_back(
      choice_flag("--precision", precision_,
                  {{"auto", std::nullopt},
                   {"f32", Precision::F32},
                   {"mixed", Precision::Mixed},
                   {"bf16", Precision::MixedBf16}},
                  "f32 rounds no activation; mixed multiplies in the model's half, or in bytes "
                  "(default: auto, which rounds where that is faster)"));
  own.push_back({.name = "--memory",
                 .value_name = "SIZE",
                 .help = "The most device memory to take, such as 7.5G; what does not fit on a GPU "
                         "goes to the host's memory (default: what is free, less a margin)",
                 .accept = [this](const std::string& size) {
                   device_options_.memory_budget = parse_bytes("--memory", size);
                 }});
  own.push_back(number_flag("--threads", device_options_.threads, {1, 1024},
                            "CPU threads (default: one per core)"));
  own.push_back(
      switch_flag("--profile", profile_, "Time every kernel, and print a table to stderr"));
  return own;
}

void Session::prefer_device(const std::string& id) {
  if (device_name_) return;
  try {
    device_ = Device::open(id, device_options_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Device) throw;
  }
}

void Session::take_place_in(const Job& job) {
  device_name_ = job.own_device(device_name_.value_or("auto"));
  if (device_options_.threads == 0) device_options_.threads = job.own_threads();
  silent_ = !job.is_first();
  const DeviceInfo& info = device().info();
  note(concat("Rank ", job.ranks().index, " uses ", info.id, " (", info.name, ")"));
}

const Device& Session::device() {
  if (!device_) {
    device_ = Device::open(device_name_.value_or("auto"), device_options_);
    const DeviceInfo& info = device_->info();
    if (device_name_.value_or("auto") == "auto")
      note(concat("Using ", info.id, " (", info.name, ")"));
  }
  return *device_;
}

Precision Session::precision() { return precision_ ? *precision_ : device().fastest_precision(); }

bool Session::start_profile() {
  if (profile_ && !profiling_) {
    device().start_profile();
    profiling_ = true;
  }
  return profiling_;
}

void Session::print(std::string_view text) const {
  if (!json_ && !silent_) write_result(text);
}

void Session::announce(Json result) {
  if (silent_ || std::exchange(is_announced_, true)) return;
  if (device_) result.set("device", device_->info().id);
  if (json_) write_json(result.dump());
}

void Session::finish(Json result) {
  if (silent_) return;
  if (profiling_) {
    const std::vector<KernelProfile> kernels = device_->stop_profile();
    note(profile_table(kernels));
    result.set("profile", profile_json(kernels));
  }
  announce(std::move(result));
}

double Session::seconds_since_start() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace weft::cli
