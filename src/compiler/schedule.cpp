#include "compiler/schedule.h"

#include "compiler/passes.h"

namespace weft::compiler {

Schedule schedule(const Function& function, const Target& target) {
  const Function simple = simplify(function, target);
  Schedule result = fuse(simple, target);
  fold_prologues(result, simple, target);
  write_in_place(result, simple);
  return result;
}

}  // namespace weft::compiler
