#include <weft/weft.h>

#include "base/ascii.h"
#include "base/fail.h"
#include "fuzz/fuzz.h"
#include "oracle/families.h"
#include "server/routes.h"

namespace weft::fuzz {
namespace {

using server::Api;

constexpr std::string_view kHeaders = "host:localhost:8080\nauthorization:Bearer key\n";

/// An input is a method and a path, a header on each further line, and then the body.
std::string request(std::string_view route, const std::string& body, std::string_view more = "") {
  return join({concat(route, "\n", kHeaders, more), body});
}

std::vector<std::string> seeds() {
  return {
      request("GET /health", "", "origin:http://localhost:8080"),
      request("GET /v1/models", "", "origin:http://page:3000"),
      request("HEAD /v1/models/tiny", ""),
      join(
          {"OPTIONS /v1/models\nhost:127.0.0.1\norigin:app://a\naccess-control-request-headers:b"}),
      request("POST /v1/completions", R"({"prompt":["a",[1,2]],"max_tokens":2,"echo":true,
"logprobs":2,"temperature":0.5,"top_p":0.9,"top_k":3,"min_p":0.1,"seed":1,"suffix":"","best_of":1})"),
      request("POST /v1/completions", R"({"prompt":"é","max_tokens":1,"n":2,"stream":true,"seed":1,
"stop":["a"],"logit_bias":{"7":-1},"presence_penalty":1,"frequency_penalty":1,"repeat_penalty":2})"),
      request("POST /v1/chat/completions", R"({"model":"m","max_completion_tokens":2,"seed":1,
"messages":[{"role":"developer","content":"a"},{"role":"assistant","tool_calls":[]},
{"role":"user","content":[{"type":"text","text":"b"}]}],"logprobs":true,"top_logprobs":2,
"tools":[],"tool_choice":"none","response_format":{"type":"text"},"modalities":["text"]})"),
      request("POST /v1/chat/completions", R"({"messages":[{"role":"user","content":"a"}],"seed":1,
"stream":true,"stream_options":{"include_usage":true},"max_tokens":2,"ignore_eos":true,
"cache_prompt":false,"chat_template_kwargs":{"more":[1.5,{"a":null}]}})"),
      request("POST /v1/messages/count_tokens",
              R"({"system":[{"text":"a"}],"thinking":{"type":"enabled"},
"messages":[{"role":"user","content":"a"},{"role":"assistant","content":[{"type":"thinking","thinking":"b"},
{"type":"tool_use","id":"1","name":"f","input":{}}]},{"role":"user","content":[{"type":"tool_result",
"tool_use_id":"1","content":"c"}]}],"tools":[{"name":"f","input_schema":{}}],"tool_choice":{"type":"any"}})"),
      request("POST /v1/messages",
              R"({"messages":[{"role":"user","content":"a"}],"max_tokens":2,"stream":true})"),
      request("POST /v1/responses",
              R"({"instructions":"a","input":[{"role":"user","content":"b"}],"stream":true,
"max_output_tokens":2,"reasoning":{"effort":"low"},"text":{"format":{"type":"json_schema","schema":{"enum":[1]}}}})"),
      request("POST /v1/embeddings",
              R"({"input":["Lööm",""],"dimensions":2,"encoding_format":"base64"})"),
      request("POST /v1/rerank",
              R"({"query":"a","documents":["b",{"text":"c"}],"top_n":1,"truncate":true})")};
}

server::NamedEmbeddingModel bert(const std::string& name) {
  return {name, EmbeddingModel::load(test::bert_path(name), Device::open("cpu", {.threads = 1}))};
}

/// A model so small that replying costs little more than parsing.
Api& api() {
  static const Tokenizer tokenizer = Tokenizer::train_bpe("ab", 258);
  static const ModelConfig config{
      .layers = 1, .heads = 1, .width = 8, .context = 16, .vocabulary = tokenizer.size()};
  static Api served(
      LanguageModel::random(config, 1, Device::open("cpu", {.threads = 1})), tokenizer,
      {.model_name = "tiny",
       .chat_template = ChatTemplate(
           tokenizer, "{% for m in messages %}{{ m.content }}{% endfor %}{{ more | length }}"),
       .guard = {.origins = {"http://page:*", "app://*"}, .api_key = "key"},
       .scheduler = {.parallel = 1, .queue = 2},
       .log =
           [](const std::string& line) {
             expect(line.find('\n') == std::string::npos,
                    "a request cannot forge a line of the log");
           },
       .embedder = bert("embedder"),
       .reranker = bert("reranker")});
  return served;
}

server::Request head_of(std::string_view text) {
  std::string_view line = ascii::take_until(text, '\n');
  server::Request head{.method = std::string(ascii::take_until(line, ' ')),
                       .path = std::string(line),
                       .is_abandoned = [] { return false; }};
  while (!text.empty()) {
    line = ascii::take_until(text, '\n');
    const std::string name(ascii::take_until(line, ':'));
    head.headers[name] = line;
    (void)server::is_origin_pattern(line);
  }
  return head;
}

void expect_json(std::string_view text) {
  try {
    (void)Json::parse(text, "the reply");
  } catch (const Error&) {
    expect(false, "replies are JSON");
  }
}

void expect_events(std::string_view events) {
  const bool has_names = events.starts_with("event: ");
  expect(has_names || events.ends_with("data: [DONE]\n\n"), "a stream that begins is finished");
  while (events != (has_names ? "" : "data: [DONE]\n\n")) {
    expect(!has_names || ascii::take_until(events, '\n').starts_with("event: "),
           "all events have names");
    const std::string_view line = ascii::take_until(events, '\n');
    expect(line.starts_with("data: ") && ascii::take_until(events, '\n').empty(),
           "an event is one line");
    expect_json(line.substr(line.find(' ')));
  }
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 2);
  server::Request asked = head_of(parts[0]);
  asked.body = parts[1];
  const std::optional<server::Refusal> refusal = api().screen(asked);
  const server::Response response = refusal ? api().refuse(asked, *refusal) : api().answer(asked);
  expect(response.status < 500, "no request makes the server fail");
  if (response.stream) {
    std::string events;
    response.stream([&](std::string_view bytes) {
      events += bytes;
      return true;
    });
    response.content_type == "application/json" ? expect_json(events) : expect_events(events);
  } else if (response.content_type == "application/json") {
    expect_json(response.body);
  }
  require(response.status < 400, response.body);
}

const Parser parser("request", seeds, read);

}  // namespace
}  // namespace weft::fuzz
