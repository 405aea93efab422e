#pragma once

#include <gtest/gtest.h>
#include <weft/error.h>

#include <functional>
#include <initializer_list>
#include <string_view>

namespace weft::test {

/// Succeeds if `action` throws an `Error` of this kind whose message has all of `words`.
testing::AssertionResult fails(const std::function<void()>& action, ErrorKind kind,
                               std::initializer_list<std::string_view> words = {});

/// Expects an `InvalidArgument` error whose message has all of the words that follow.
#define EXPECT_REFUSED(expression, ...) \
  EXPECT_TRUE(                          \
      fails([&] { static_cast<void>(expression); }, ErrorKind::InvalidArgument, {__VA_ARGS__}))

}  // namespace weft::test
