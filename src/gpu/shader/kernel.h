#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "gpu/drivers/driver.h"
#include "gpu/shader/builder.h"
#include "gpu/shader/control.h"
#include "gpu/shader/math.h"
#include "gpu/shader/operand.h"
#include "gpu/shader/workgroup.h"

namespace weft::gpu::shader {

/// The part of a kernel's rows that one dispatch covers.
struct Rows {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t count() const { return end - begin; }
};

/// A shader with the memory that it binds and the grid that it runs on.
struct Launch {
  Shader shader;
  std::vector<Binding> bindings;
  std::array<std::uint32_t, 2> grid{1, 1};
  double share = 1;  ///< Of the kernel's work.
  double bytes = 0;  ///< The least memory traffic.
};

/// A slot that no program has. The linker binds it to the codebooks of quantised weights.
inline constexpr compiler::Slot kConstantsSlot = std::numeric_limits<compiler::Slot>::max();

/// How much of an operand a dispatch touches.
enum class Reach : std::uint8_t {
  Whole,
  Sparse,  ///< Any of it, but too little to count as traffic.
  /// In row-major order, the same share of its elements as the dispatch has of the kernel's rows.
  OwnRows,
};

/// What a kernel's function builds with. It calls `rows` if it has any, then `launch`, and then
/// declares its operands and does its work.
///
/// A tensor may need more bindings or workgroups than a dispatch has. The function is then called
/// for each of several ranges of rows, and it never learns why.
class Kernel {
 public:
  using Function = std::function<void(Kernel&)>;

  /// With several `pieces`, the workgroups of each range of rows are dealt to that many dispatches.
  [[nodiscard]] static std::vector<Launch> build(const std::string& name, const Function& function,
                                                 const Capabilities& device, int pieces = 1);

  [[nodiscard]] const Capabilities& device() const { return builder_.device(); }

  /// Declares `total` independent rows, and returns those to work on. They start at a multiple of
  /// `granule`.
  Rows rows(std::int64_t total, std::int64_t granule = 1);
  /// Returns this workgroup's index.
  U32 launch(std::int64_t all_groups, int threads);
  /// The same tensor may be an input and an output.
  Operand operand(const std::string& name, const compiler::View& view, Reach reach = Reach::Whole);
  /// The words from `begin` to `end` of `kConstantsSlot`, for the kernel that this thread is
  /// building.
  [[nodiscard]] static Operand constants(std::int64_t begin, std::int64_t end);

  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

 private:
  struct Use {
    std::string name;
    compiler::View view;
    Reach reach = Reach::Whole;
  };
  /// What the first call of the function reveals.
  struct Survey {
    std::int64_t total = 1;
    std::int64_t granule = 1;
    std::int64_t groups = 1;
    std::vector<Use> uses;
    std::map<compiler::Slot, Access> accesses;

    [[nodiscard]] Extent extent(const Use& use, Rows rows) const;
    [[nodiscard]] std::vector<Binding> bindings(Rows rows, std::uint64_t page) const;
    [[nodiscard]] Rows longest_part(std::int64_t begin, const Capabilities& device) const;
  };

  Kernel(const Capabilities& device, Survey& survey, std::optional<Rows> part);
  [[nodiscard]] Launch finish(const std::string& name);

  Builder builder_;
  Survey& survey_;
  std::optional<Rows> part_;  ///< None during the survey.
  int piece_ = 0;
  int pieces_ = 1;
  Launch launch_;
};

}  // namespace weft::gpu::shader
