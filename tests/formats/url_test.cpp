#include "formats/url.h"

#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using http::Url;

std::string spelled(const std::optional<Url>& url) {
  return url ? url->origin() + url->target : "none";
}

TEST(Url, Parses) {
  EXPECT_EQ(spelled(Url::parse("HTTPS://Hub.Example:443")), "https://hub.example/");
  EXPECT_EQ(spelled(Url::parse("http://[::1]:81/a%20b?c=d#e")), "http://[::1]:81/a%20b?c=d");
  const Url login = Url::parse("http://me:p%40ss@proxy.example:3128").value();
  EXPECT_EQ(login.user, "me");
  EXPECT_EQ(login.password, "p@ss");
  EXPECT_EQ(login.origin(), "http://proxy.example:3128");
  for (const char* text :
       {"", "hub.example", "ftp://a", "http://", "http://a:65536", "http://a/\r\nb"}) {
    EXPECT_EQ(spelled(Url::parse(text)), "none") << text;
  }
  EXPECT_EQ(http::escape("a b?é.json"), "a%20b%3F%C3%A9.json");
}

TEST(Url, FollowsEachKindOfLocation) {
  const Url from = Url::parse("https://a.example/x/y?q=/").value();
  EXPECT_EQ(spelled(from.follow("http://b.example/z")), "http://b.example/z");
  EXPECT_EQ(spelled(from.follow("//b.example/z")), "https://b.example/z");
  EXPECT_EQ(spelled(from.follow("/z?t=1:2")), "https://a.example/z?t=1:2");
  EXPECT_EQ(spelled(from.follow("z")), "https://a.example/x/z");
}

TEST(Url, ChoosesTheProxyAsOtherToolsDo) {
  const auto proxy = [](const char* setting, const char* exempt) {
    const ScopedVariable https_proxy("https_proxy", setting);
    const ScopedVariable no_proxy("no_proxy", exempt);
    return spelled(http::proxy_for(Url::parse("https://cdn.hub.example").value()));
  };
  EXPECT_EQ(proxy("proxy.example:3128", "b.example"), "http://proxy.example:3128/");
  for (const char* exempt : {"*", "other, hub.example", ".HUB.example", "cdn.hub.example:443"}) {
    EXPECT_EQ(proxy("proxy.example:3128", exempt), "none") << exempt;
  }
  EXPECT_TRUE(fails([&] { proxy("socks5://proxy.example", "other"); }, ErrorKind::Unsupported,
                    {"https_proxy"}));
}

}  // namespace
}  // namespace weft::test
