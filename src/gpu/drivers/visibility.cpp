#include "gpu/drivers/visibility.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <set>
#include <string>

#include "base/ascii.h"

namespace weft::gpu {

void keep_listed(std::vector<Adapter>& adapters, std::uint32_t vendor, std::string_view list) {
  // Two drivers may offer one GPU, which counts once. One without an address is known by its turn.
  using Place = std::pair<std::string, std::size_t>;
  std::vector<Place> places;
  std::set<Place> own;
  for (const Adapter& adapter : adapters) {
    places.emplace_back(adapter.pci_address, adapter.pci_address.empty() ? places.size() : 0);
    if (adapter.vendor == vendor) own.insert(places.back());
  }

  std::set<Place> listed;
  while (!list.empty()) {
    std::string entry = ascii::lower(ascii::trim(ascii::take_until(list, ',')));
    if (const auto number = ascii::parse<std::uint16_t>(entry); number && *number < own.size()) {
      listed.insert(*std::next(own.begin(), *number));
      continue;
    }
    if (!entry.starts_with("gpu-") && !entry.starts_with("mig-")) break;
    std::erase(entry, '-');
    const auto named = std::ranges::find_if(adapters, [&](const Adapter& adapter) {
      return adapter.vendor == vendor && adapter.uuid.starts_with(entry.substr(3));
    });
    if (named == adapters.end()) break;
    listed.insert(places[named - adapters.begin()]);
  }

  std::vector<Adapter> kept;
  for (std::size_t i = 0; i < adapters.size(); ++i) {
    if (adapters[i].vendor != vendor || listed.contains(places[i])) kept.push_back(adapters[i]);
  }
  adapters = std::move(kept);
}

void keep_visible(std::vector<Adapter>& adapters) {
  // HIP counts among the GPUs that ROCm's runtime has left.
  for (const auto& [variable, vendor] :
       {std::pair{"CUDA_VISIBLE_DEVICES", kNvidia}, std::pair{"ROCR_VISIBLE_DEVICES", kAmd},
        std::pair{"HIP_VISIBLE_DEVICES", kAmd}}) {
    if (const char* list = std::getenv(variable)) keep_listed(adapters, vendor, list);
  }
}

}  // namespace weft::gpu
