#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "oracle/families.h"
#include "support/devices.h"
#include "support/files.h"

namespace weft::test {

/// What the samples of the docs take for granted. A page passes if its samples throw nothing.
///
/// They run in a folder of their own, where a tiny model lies under the name of GPT-2 on the hub.
class Samples : public testing::Test {
 protected:
  Samples() {
    std::filesystem::current_path(folder_.path());
    std::string book;
    for (int i = 0; i < 500; ++i) book += "The weft crosses thread " + std::to_string(i) + ".\n";
    folder_.write(files[0], book);

    const Tokenizer tokenizer = Tokenizer::train_bpe(book, 300);
    const ModelConfig config{
        .layers = 6, .heads = 2, .width = 16, .context = 1024, .vocabulary = tokenizer.size()};
    LanguageModel::random(config, 1, device).save(name);
    tokenizer.save(name);
    folder_.write(name + "/chat_template.jinja",
                  "{% for message in messages %}{{ message.content }}{% endfor %}");
    std::filesystem::create_directory("sentence-transformers");
    std::filesystem::copy(bert_path("embedder"), "sentence-transformers/all-MiniLM-L6-v2",
                          std::filesystem::copy_options::recursive);
  }
  ~Samples() override { std::filesystem::current_path(folder_before_); }

  const Device device = test::device();
  const std::string name = "openai-community/gpt2";
  const std::vector<std::string> files{"book.txt"};
  const std::int64_t steps = 2;
  const Tensor w = random_tensor({2, 2}, 1, device);
  const Tensor b = random_tensor({2}, 2, device);

 private:
  TempFolder folder_;
  ScopedVariable cache_{"XDG_CACHE_HOME", folder_.path().string()};
  Path folder_before_ = std::filesystem::current_path();
};

}  // namespace weft::test
