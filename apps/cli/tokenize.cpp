#include <weft/tokenizer.h>

#include "command.h"
#include "format.h"
#include "formats/token_file.h"
#include "model_flags.h"
#include "stop_signal.h"
#include "terminal.h"

namespace weft::cli {
namespace {

using Ids = std::vector<std::int32_t>;

bool is_token_file(const Path& path) { return path.extension() == ".bin"; }

std::string ids_text(const Ids& ids) {
  std::string text;
  for (const std::int32_t id : ids) text += concat(text.empty() ? "" : " ", id);
  return text + '\n';
}

class Tokenize final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {
        "tokenize",
        "Turn text into token ids, or ids into text",
        "weft tokenize --model openai-community/gpt2 --file book.txt --out book.bin",
        {required(
             text_flag("--model", "MODEL", model_,
                       "A model or only a tokenizer: a folder, a file, or owner/name on the hub")),
         input_.text_flag(), input_.file_flag(), encoding_flag(input_.encoding),
         switch_flag("--decode", decode_, "Read ids, or a .bin token file, and print their text"),
         text_flag("--out", "FILE.bin", out_, "Write a token file, which `weft train` reads"),
         switch_flag("--overwrite", overwrite_, "Replace the --out file if it exists")}};
  }

  Json run(Session& session) override {
    if (input_.given() != 1) throw UsageError("tokenize needs either --text or --file");
    if (out_) check_out();
    const Tokenizer tokenizer = Tokenizer::load(fetch_model(model_, ModelFiles::Tokenizer));
    return decode_ ? decode(session, tokenizer) : encode(session, tokenizer);
  }

 private:
  void check_out() const {
    if (decode_) throw UsageError("--out writes ids, so it cannot go with --decode");
    if (!is_token_file(*out_)) throw UsageError("the name after --out must end in .bin");
    std::error_code missing;
    require(!input_.file || !std::filesystem::equivalent(*input_.file, *out_, missing), *out_,
            " is the input; give --out another name");
    require(overwrite_ || !std::filesystem::exists(*out_, missing), *out_,
            " exists; give --out another name, or add --overwrite");
  }

  Json encode(const Session& session, const Tokenizer& tokenizer) const {
    const Ids ids = tokenizer.encode(input_.read(), SpecialTokens::Parse);
    if (out_) {
      const StopSignal stop;  // Or it would leave an unfinished file behind.
      write_token_file(*out_, ids);
      if (StopSignal::came()) StopSignal::obey();
      note(concat("Wrote ", grouped(static_cast<double>(ids.size())), " tokens to ", *out_));
    } else {
      session.print(ids_text(ids));
    }
    return session.wants_json() ? Json::object({{"ids", Json::array(ids)}}) : Json::object();
  }

  [[nodiscard]] Ids read_ids() const {
    if (!input_.file || !is_token_file(*input_.file))
      return parse_ids("--decode", input_.read_quietly());
    const TokenFile file(*input_.file);
    Ids ids(static_cast<std::size_t>(file.size()));
    file.read(0, ids);
    return ids;
  }

  Json decode(const Session& session, const Tokenizer& tokenizer) const {
    const Ids ids = read_ids();
    const std::string text = tokenizer.decode(ids);
    // A file or a pipe gets the exact bytes, so that decoding undoes encoding.
    session.print(is_terminal(Stream::Results) ? text + '\n' : text);
    if (!session.wants_json()) return Json::object();
    return Json::object({{"ids", Json::array(ids)}, {"text", text}});
  }

  std::string model_;
  TextFlags input_;
  bool decode_ = false;
  std::optional<std::string> out_;
  bool overwrite_ = false;
};

}  // namespace

std::unique_ptr<Command> tokenize_command() { return std::make_unique<Tokenize>(); }

}  // namespace weft::cli
