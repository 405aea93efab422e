// Stands in for http.cpp and sha1.cpp in a build without the hub, where models already in the cache
// still open.

#include "base/fail.h"
#include "formats/http.h"
#include "formats/sha1.h"

namespace weft {

http::Response http::send(const Request& request) {
  fail(ErrorKind::Network, "This build cannot download from ", request.url.origin(),
       "; name a local folder, or build with -DWEFT_HUB=ON.");
}

std::string sha1(std::initializer_list<Bytes> /*pieces*/) {
  fail(ErrorKind::Unsupported, "This build cannot check a download; build with -DWEFT_HUB=ON.");
}

}  // namespace weft
