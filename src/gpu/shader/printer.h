#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gpu/shader/ir.h"

namespace weft::gpu::shader {

[[nodiscard]] std::string print_wgsl(const Module& module, const Capabilities& device);
[[nodiscard]] std::string print_glsl(const Module& module);

/// What the two languages share: C's expressions and blocks. It drops unused values, and writes a
/// value into its only use where no statement lies between them.
class Printer {
 public:
  explicit Printer(const Module& module);
  virtual ~Printer() = default;

  /// The statements of `main`.
  [[nodiscard]] std::string body();

 protected:
  /// The start of a declaration, up to and including the name.
  [[nodiscard]] virtual std::string declare(const std::string& name, Type type,
                                            bool variable) const = 0;
  [[nodiscard]] virtual std::string type_name(Type type) const = 0;
  /// What follows the digits of a 64-bit integer.
  [[nodiscard]] virtual std::string_view i64_suffix() const = 0;
  /// These three return nothing for an instruction that is spelled the common way.
  [[nodiscard]] virtual std::string special_value(const Instruction& instruction) const = 0;
  [[nodiscard]] virtual std::string special_statement(const Instruction& instruction) const = 0;
  /// For a value that takes statements to define.
  [[nodiscard]] virtual std::string special_definition(const Instruction& /*instruction*/,
                                                       const std::string& /*name*/) const {
    return {};
  }

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] std::string memory_name(std::uint32_t memory) const;
  [[nodiscard]] const std::string& text(Id id) const { return text_[id]; }
  [[nodiscard]] std::string call(std::string_view function, const Instruction& instruction) const;
  /// The element that a load or a store names.
  [[nodiscard]] std::string place(const Instruction& instruction) const;

 private:
  [[nodiscard]] std::string constant(const Instruction& instruction) const;
  [[nodiscard]] std::string operand(Id id, int least_precedence) const;
  [[nodiscard]] std::string value(const Instruction& instruction) const;
  [[nodiscard]] std::string statement(Id id) const;
  [[nodiscard]] bool stays_inline(Id id) const;
  [[nodiscard]] std::string next_name(Id id) const;

  const Module& module_;
  std::vector<int> uses_;
  std::vector<bool> used_later_;  ///< After a statement that follows the definition.
  std::vector<bool> named_;
  std::vector<std::string> text_;
  int names_ = 0;
};

}  // namespace weft::gpu::shader
