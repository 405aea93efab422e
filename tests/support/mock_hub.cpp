#include "support/mock_hub.h"

#include "base/ascii.h"
#include "base/fail.h"
#include "base/sha256.h"
#include "formats/json.h"
#include "formats/sha1.h"

namespace weft::test {
namespace {

LoopbackServer::Reply requested_part(const LoopbackServer::Request& request,
                                     const std::string& file) {
  if (!request.headers.contains("range")) return {.body = file};
  std::string_view range = request.headers.at("range");
  ascii::take_until(range, '=');
  const std::size_t first = ascii::parse<std::size_t>(ascii::take_until(range, '-')).value();
  const std::size_t last = ascii::parse<std::size_t>(range).value_or(file.size() - 1);
  return {206,
          {{"content-range", concat("bytes ", first, '-', last, '/', file.size())}},
          file.substr(first, last + 1 - first)};
}

}  // namespace

MockHub::MockHub() {
  for (const char* name :
       {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH",
        "HUGGING_FACE_HUB_TOKEN", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy",
        "NO_PROXY", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
    variables_.emplace_back(name, std::nullopt);
  }
  variables_.emplace_back("HF_HOME", home.path().string());
  variables_.emplace_back("HF_ENDPOINT", hub.url());
}

std::string MockHub::git_hash(const std::string& contents) {
  return sha1({bytes_of(concat("blob ", contents.size(), '\0', contents))});
}

std::string MockHub::file_of(const Request& request) {
  const Path path(request.target);
  const std::string folder = path.parent_path().filename().string();
  return (folder == "1_Pooling" || folder == "data" ? folder + '/' : "") + path.filename().string();
}

MockHub::Reply MockHub::answer_as_hub(const Request& request) {
  if (request.target.starts_with("/api/models/owner/model/revision/") ||
      request.target.starts_with("/api/datasets/owner/model/revision/")) {
    Json siblings = Json::array();
    for (const auto& file : files) siblings.push(Json::object({{"rfilename", file.first}}));
    return {200, {}, Json::object({{"sha", kCommit}, {"siblings", siblings}}).dump()};
  }
  const std::string name = file_of(request);
  if (request.target.find("/owner/model/resolve/") == std::string::npos) {
    return {401, {{"x-error-code", "RepoNotFound"}}};
  }
  Reply reply{404, {{"x-error-code", "EntryNotFound"}}};
  if (files.contains(name) && (name.ends_with(".safetensors") || name.ends_with(".gguf"))) {
    reply = {302,
             {{"location", concat(storage.url(), "/", name)},
              {"x-linked-etag", concat('"', sha256(files[name]), '"')},
              {"x-linked-size", concat(files[name].size())}}};
  } else if (files.contains(name)) {
    reply = requested_part(request, files[name]);
    reply.headers["etag"] = concat("W/\"", git_hash(files[name]), '"');
  }
  reply.headers["x-repo-commit"] = kCommit;
  if (alter_hub) alter_hub(request, reply);
  return reply;
}

MockHub::Reply MockHub::answer_as_storage(const Request& request) {
  Reply reply = requested_part(request, files[file_of(request)]);
  if (alter_storage) alter_storage(reply);
  if (request.method == "GET") bytes_from_storage += reply.body.size();
  return reply;
}

}  // namespace weft::test
