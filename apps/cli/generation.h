#pragma once

// What `generate`, `chat` and `serve` share.

#include <weft/generate.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "flags.h"
#include "session.h"

namespace weft::cli {

/// The flags that steer a generation.
class GenerationFlags {
 public:
  enum class Defaults : std::uint8_t { Plain, OfTheModel };

  /// `own`, followed by these flags. `defaults` is for the help.
  [[nodiscard]] Flags after(Flags own, Defaults defaults);
  /// `defaults`, but for the flags that were given. Without --seed, it draws a fresh one.
  [[nodiscard]] GenerateOptions over(GenerateOptions defaults) const;

 private:
  std::optional<std::int64_t> max_tokens_;
  std::optional<float> temperature_;
  std::optional<std::int64_t> top_k_;
  std::optional<float> top_p_;
  std::optional<float> min_p_;
  std::optional<float> repeat_penalty_;
  std::vector<std::string> stop_;
  std::optional<std::uint64_t> seed_;
};

/// The flags that give a single prompt, and the form of its reply.
struct PromptFlags {
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::string> schema_file;
  std::optional<std::string> encoding;

  [[nodiscard]] Flag file_flag();
  [[nodiscard]] Flag schema_flag();
  /// --prompt, and after an empty line --file or else any piped text. Nothing if neither flag came.
  [[nodiscard]] std::optional<std::string> read() const;
  /// The text of --json-schema once it has been checked, or an empty one.
  [[nodiscard]] std::string schema() const;
};

[[nodiscard]] Flag think_flag(std::optional<bool>& think);
[[nodiscard]] Flag draft_flag(std::string& draft);
/// Does what --draft says, which may be to load a model with the same tokens as `tokenizer`.
void set_draft(const std::string& draft, const Tokenizer& tokenizer, const Device& device,
               InferenceOptions& options);

/// Returns what `make` gives, which holds a KV cache. If the memory does not suffice, the error
/// names the `flags` that decide the cache's size.
template <class Make>
[[nodiscard]] auto with_cache_sized_by(std::string_view flags, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::OutOfMemory) throw;
    const std::string_view message = error.what();
    fail(ErrorKind::OutOfMemory, message.substr(0, message.rfind(';')), "; lower ", flags, '.');
  }
}

/// Moments of a generation, in seconds since the program started.
struct Timeline {
  double started = 0;
  double first_token = 0;
  double finished = 0;

  /// Leaves out the first token where it can, since that one's time is the prompt's.
  [[nodiscard]] double tokens_per_second(std::size_t tokens) const;
};

/// Prints each text that `next` gives, and ends the line.
[[nodiscard]] Timeline stream(const Session& session, double started,
                              const std::function<std::optional<std::string>()>& next);

/// What --json says of a finished generation.
[[nodiscard]] Json describe(const Generation& result, std::int64_t prompt_tokens,
                            const Timeline& timeline);

}  // namespace weft::cli
