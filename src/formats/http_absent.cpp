// Stands in for http.cpp in a build without the hub, where models already in the cache still open.

#include "base/fail.h"
#include "formats/http.h"

namespace weft::http {

Response send(const Request& request) {
  fail(ErrorKind::Network, "This build cannot download from ", request.url.origin(),
       "; name a local folder, or build with -DWEFT_HUB=ON.");
}

}  // namespace weft::http
