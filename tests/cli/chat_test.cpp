#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/fail.h"
#include "program.h"

namespace weft::test {
namespace {

constexpr std::string_view kTemplate = "{% for m in messages %}{{ m.content }}.{% endfor %}";

class ChatModel : public TinyModel {
 public:
  explicit ChatModel(std::string_view alphabet = " .abcdef", std::int64_t context = 16)
      : TinyModel(alphabet, context) {
    folder().write("chat_template.jinja", kTemplate);
  }

  [[nodiscard]] Json chat(Arguments flags, const RunOptions& options) const {
    flags.emplace_back("--json");
    const Outcome outcome = run_weft(on_cpu("chat", flags), options);
    require(outcome.status == 0, "status ", outcome.status, ": ", outcome.err);
    return Json::parse(outcome.out, "the output");
  }
};

template <class T>
std::vector<T> of_each_turn(const Json& result, std::string_view key) {
  std::vector<T> values;
  for (const Json& turn : result.at("turns").items()) values.push_back(turn.get<T>(key));
  return values;
}

/// The user's side of a terminal.
class Keyboard {
 public:
  Keyboard() { require(::grantpt(near_) == 0 && ::unlockpt(near_) == 0, "no terminal"); }

  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  ~Keyboard() { ::close(near_); }

  [[nodiscard]] Path terminal() const { return ::ptsname(near_); }

  /// Reads the screen up to `text`, and returns what it read.
  std::string await(std::string_view text) const {
    constexpr int kPatience = 60'000;
    std::string seen;
    pollfd screen{.fd = near_, .events = POLLIN};
    for (char c = 0; !seen.ends_with(text); seen += c) {
      require(::poll(&screen, 1, kPatience) == 1 && ::read(screen.fd, &c, 1) == 1, "no \"", text,
              "\" after \"", seen, '"');
    }
    return seen;
  }

  [[nodiscard]] bool shows_more() const {
    pollfd screen{.fd = near_, .events = POLLIN};
    return ::poll(&screen, 1, 500) == 1;
  }

  void type(std::string_view keys) const {
    require(::write(near_, keys.data(), keys.size()) == std::ssize(keys), "cannot type");
  }

 private:
  int near_ = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
};

TEST(Chat, AnswersPipedInputLineByLine) {
  const ChatModel model;
  const Arguments flags{"--system", "f", "--max-tokens", "2", "--seed", "0"};
  const RunOptions piped{.input = "ab\r\n\n  \ncd"};
  const Json result = model.chat(flags, piped);
  EXPECT_EQ(of_each_turn<std::string>(result, "message"), (Arguments{"ab", "cd"}));
  EXPECT_EQ(of_each_turn<int>(result, "prompt_tokens"), (std::vector{5, 11}));
  EXPECT_GE(result.get<int>("reused_tokens"), 6);

  const Arguments texts = of_each_turn<std::string>(result, "text");
  EXPECT_EQ(run_weft(model.on_cpu("chat", flags), piped).out,
            concat(texts[0], '\n', texts[1], '\n'));
  EXPECT_EQ(model.chat({}, {}).at("turns"), Json::array());
}

TEST(Chat, ReadsPipedUtf16) {
  using namespace std::string_literals;
  const Json result =
      ChatModel().chat({"--max-tokens", "1"}, {.input = "\xFF\xFE\x61\0\r\0\n\0b\0"s});
  EXPECT_EQ(of_each_turn<std::string>(result, "message"), (Arguments{"a", "b"}));
}

TEST(Chat, AnswersAPromptAsGenerateContinuesItsRendering) {
  const ChatModel model;
  const Json result = model.chat({"--prompt", "ab", "--seed", "3"}, {});
  EXPECT_EQ(result.at("turns").items().size(), 1);
  EXPECT_EQ(result.at("ids"),
            run_json(model.on_cpu("generate", {"--prompt", "ab.", "--seed", "3"})).at("ids"));
}

TEST(Chat, AddsPipedTextToAPrompt) {
  const Json result = ChatModel("\n.abcdef").chat({"--prompt", "ab"}, {.input = "cd\n"});
  EXPECT_EQ(result.get<std::string>("message"), "ab\n\ncd\n");
}

TEST(Chat, ObeysItsCommands) {
  const Json result =
      ChatModel("\n.abcdef", 64)
          .chat({"--max-tokens", "1"},
                {.input = "/help\na\n/retry\n/system ff\nb\n/clear\n\"\"\"c\nd\"\"\"\n/bye\ne\n"});
  EXPECT_EQ(of_each_turn<std::string>(result, "message"), (Arguments{"a", "a", "b", "c\nd"}));
  EXPECT_EQ(of_each_turn<int>(result, "prompt_tokens"), (std::vector{2, 2, 9, 7}));
}

TEST(Chat, SavesWhatItCanLoadAndNeverWritesOverAnotherFile) {
  const ChatModel model(" .abcdef", 64);
  const TempFolder folder;
  const std::string file = (folder / "my chats.jsonl").string();
  const Arguments brief{"--max-tokens", "1", "--temperature", "0"};
  const Json first =
      model.chat(brief, {.input = concat("a\n/save ", file, "\n/clear\nbc\n/save ", file)});
  const std::string saved = read_file(file);
  ASSERT_EQ(std::ranges::count(saved, '\n'), 2);
  const Json last = Json::parse(saved.substr(saved.find('\n')), "the second chat").at("messages");
  EXPECT_EQ(last.items()[0].get<std::string>("content"), "bc");
  EXPECT_EQ(last.items()[1].at("content"), first.at("text"));
  EXPECT_EQ(model.chat(brief, {.input = concat("/load ", file, "\nd")}).get<int>("prompt_tokens"),
            7);

  const Path notes = folder.write("notes.txt", "precious");
  EXPECT_EQ(run_weft(model.on_cpu("chat", brief), {.input = "a\n/save " + notes.string()}).status,
            1);
  EXPECT_EQ(read_file(notes), "precious");
}

TEST(Chat, HoldsItsReplyToASchema) {
  const Json result =
      ChatModel("\".abcdef").chat({"--prompt", "a", "--json-schema", R"({"const": "faded"})"}, {});
  EXPECT_EQ(result.get<std::string>("text"), "\"faded\"");
}

TEST(Chat, TakesItsDefaultsFromTheModel) {
  const ChatModel model;
  const auto text = [&](Arguments flags) {
    flags.insert(flags.end(), {"--seed", "0"});
    return model.chat(flags, {.input = "a"}).get<std::string>("text");
  };
  const std::string sampled = text({});
  const std::string greedy = text({"--temperature", "0"});
  ASSERT_NE(sampled, greedy);
  model.folder().write("generation_config.json", R"({"do_sample": true, "top_k": 1})");
  EXPECT_EQ(text({}), greedy);
  EXPECT_EQ(text({"--top-k", "0"}), sampled);
  model.folder().write("generation_config.json", R"({"eos_token_id": [0, 1, 2, 3, 4, 5, 6, 7]})");
  EXPECT_EQ(text({}), "");
}

TEST(Chat, DrawsAFreshSeedAndTellsIt) {
  const ChatModel model;
  const Json first = model.chat({"--prompt", "a"}, {});
  EXPECT_NE(model.chat({"--prompt", "a"}, {}).at("seed"), first.at("seed"));
  EXPECT_EQ(model.chat({"--prompt", "a", "--seed", first.at("seed").dump()}, {}).at("ids"),
            first.at("ids"));
}

TEST(Chat, SaysWhenItForgets) {
  const ChatModel model;
  const Outcome outcome =
      run_weft(model.on_cpu("chat", {"--max-tokens", "2"}), {.input = "abc\nabc\nabc\n"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.err, "forgets the oldest 2 turns")) << outcome.err;
}

TEST(Chat, ExplainsWhatItCannotDo) {
  const TinyModel plain;
  EXPECT_TRUE(refuses(plain.on_cpu("chat", {}), 1, {"no chat template", "weft generate"}));
  const Path bad = plain.folder().write("bad.jinja", "\n{% include 'a' %}");
  EXPECT_TRUE(refuses(plain.on_cpu("chat", {"--template", bad}), 1, {"Line 2", "include"}));
  const ChatModel model;
  EXPECT_TRUE(refuses(model.on_cpu("chat", {"--prompt", std::string(20, 'a')}), 1, {"21", "16"}));
}

TEST(Chat, NeverSendsControlCharactersToATerminal) {
  const ChatModel model(".\033\a");
  const std::string shown =
      run_weft(model.on_cpu("chat", {}), {.input = ".", .output = Output::Terminal}).out;
  EXPECT_TRUE(contains(shown, "\\x")) << shown;
  EXPECT_EQ(shown.find_first_of("\033\a"), std::string::npos);
}

TEST(Chat, EditsLinesAndOutlivesCtrlCAndMistakes) {
  const ScopedVariable locale("LC_ALL", "C");
  const ChatModel model("\n.abé");
  const Keyboard keyboard;
  const auto user = [&](int process) {
    for (const char* keys : {"aéb\x7f\033[Db\r", "\033[Aa\r", "aaaaaaaaaaaaaaaaaaaa\r", "a\rb\r"}) {
      keyboard.await("\n> ");
      keyboard.type(keys);
    }
    keyboard.await("\n> ");
    keyboard.type("bbb");
    keyboard.await("bbb");
    do {  // A signal that comes just before the program waits for a key does not wake it.
      ::kill(process, SIGINT);
    } while (!keyboard.shows_more());
    keyboard.await("\n> ");
    keyboard.type("\x04");
  };
  const Json result =
      model.chat({"--max-tokens", "1"}, {.terminal = keyboard.terminal(), .meanwhile = user});
  EXPECT_EQ(of_each_turn<std::string>(result, "message"), (Arguments{"abé", "abéa", "a\nb"}));
}

TEST(Chat, EndsAtACtrlDTypedAhead) {
  const ChatModel model;
  const Keyboard keyboard;
  const auto user = [&](int) { keyboard.type("\x04"); };
  EXPECT_EQ(model.chat({}, {.terminal = keyboard.terminal(), .meanwhile = user}).at("turns"),
            Json::array());
}

// A terminal that nobody reads holds the program up long before its reply could fill this context.
TEST(Chat, StopsAReplyAtCtrlCAndGoesOn) {
  const ChatModel model(".ab\a", 200'000);
  const Keyboard keyboard;
  const auto user = [&](int process) {
    keyboard.await("\n> ");
    for (int turn = 0; turn < 2; ++turn) {
      keyboard.type("ab\r");
      keyboard.await("\\x07");
      ::kill(process, SIGINT);
      EXPECT_FALSE(contains(keyboard.await("\n> "), "context is full"));
    }
    keyboard.type("\x04");
  };
  const RunOptions options{
      .output = Output::Terminal, .terminal = keyboard.terminal(), .meanwhile = user};
  EXPECT_EQ(run_weft(model.on_cpu("chat", {"--context", "200000"}), options).status, 0);
}

}  // namespace
}  // namespace weft::test
