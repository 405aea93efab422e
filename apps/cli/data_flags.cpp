#include "data_flags.h"

#include "base/ascii.h"

namespace weft::cli {

Flag paths_flag(const std::string& name, Words& target, const std::string& help) {
  return {.name = name,
          .value_name = "PATH...",
          .help = help,
          .takes = Flag::Takes::ManyValues,
          .accept = [&target](const std::string& path) {
            (target ? *target : target.emplace()).push_back(path);
          }};
}

Flag names_flag(const std::string& name, const std::string& value_name, Words& target,
                const std::string& help) {
  return {.name = name,
          .value_name = value_name,
          .help = help,
          .takes = Flag::Takes::ManyValues,
          .accept = [&target](const std::string& text) {
            if (!target) target.emplace();
            for (const std::string& part : split(text, ',')) {
              if (const std::string_view word = ascii::trim(part); !word.empty())
                target->emplace_back(word);
            }
          }};
}

Flag columns_flag(Words& target) {
  return {.name = "--columns",
          .value_name = "USE=NAME,...",
          .help = "Which column or field is which, as in prompt=question,completion=answer",
          .takes = Flag::Takes::ManyValues,
          .accept = [&target](const std::string& text) {
            if (!target) target.emplace();
            for (const std::string& part : split(text, ',')) {
              // A column's name may have a comma.
              if (part.find('=') != std::string::npos || target->empty()) {
                target->push_back(part);
              } else if (!part.empty()) {
                target->back() += ',' + part;
              }
            }
          }};
}

Flag roles_flag(Words& target) {
  return names_flag("--roles", "NAME=ROLE,...", target,
                    "What the data's roles stand for, as in agent=assistant,customer=user");
}

}  // namespace weft::cli
