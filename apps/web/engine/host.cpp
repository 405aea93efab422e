#include "host.h"

#include <exception>
#include <new>
#include <stdexcept>
#include <string>

#include "base/fail.h"
#include "base/javascript.h"

namespace weft::web {
namespace {

/// As `WeftErrorKind` in errors.ts.
std::string_view name_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidArgument: return "invalid-argument";
    case ErrorKind::InvalidFile: return "invalid-file";
    case ErrorKind::Io: return "io";
    case ErrorKind::Network: return "network";
    case ErrorKind::OutOfMemory: return "out-of-memory";
    case ErrorKind::Device: return "device";
    case ErrorKind::Unsupported: return "unsupported";
    case ErrorKind::Numeric: break;
  }
  return "numeric";
}

constexpr std::string_view kSource = "the options";

Json failure(ErrorKind kind, std::string_view message) {
  return Json::object({{"error", Json::object({{"kind", name_of(kind)}, {"message", message}})}});
}

Json reply_to(const std::string& text) {
  constexpr std::string_view kNoRoom =
      "The tab is out of memory; use a smaller model or text, or close other tabs.";
  try {
    const Json request = Json::parse(text, std::string(kSource));
    return Json::object(
        {{"result", answer(request.get<std::string_view>("method"), request.at("parameters"))}});
  } catch (const Error& error) {
    // Json takes whatever it parses for a file.
    const bool is_option = error.kind() == ErrorKind::InvalidFile &&
                           std::string_view(error.what()).find(kSource) != std::string_view::npos;
    return failure(is_option ? ErrorKind::InvalidArgument : error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return failure(ErrorKind::OutOfMemory, kNoRoom);
  } catch (const std::length_error&) {
    return failure(ErrorKind::OutOfMemory, kNoRoom);
  } catch (const std::exception& error) {
    return failure(ErrorKind::Unsupported,
                   concat("Weft failed unexpectedly; please report this: ", error.what()));
  }
}

}  // namespace

void attach(std::span<const float> values) { javascript::call("attach", values); }

void notify(std::string_view sentence) { javascript::call("notify", sentence); }

void throw_if_aborted() { require(javascript::call("isAborted") == 0, "The call was aborted."); }

}  // namespace weft::web

/// The module's one export.
extern "C" void weft_answer() {
  using namespace weft;
  javascript::call("reply", web::reply_to(javascript::call_for_bytes("request")).dump());
}
