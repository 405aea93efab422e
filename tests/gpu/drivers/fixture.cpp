#include "gpu/drivers/fixture.h"

namespace weft::gpu::test {

Rig::Rig(const std::string& name, const DriverOptions& options)
    : driver_(open_driver(name, options)) {}

bool Rig::speaks_wgsl() const { return driver_->capabilities().language == Language::Wgsl; }

Shader Rig::map_shader(const std::string& expression) const {
  const std::string head = speaks_wgsl() ? R"(
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  let i = id.x;
)"
                                         : R"(#version 450
layout(set = 0, binding = 0) readonly buffer X { uint x[]; };
layout(set = 0, binding = 1) buffer Y { uint y[]; };
layout(local_size_x = 1) in;
void main() {
  uint i = gl_GlobalInvocationID.x;
)";
  return {"map", head + "  y[i] = " + expression + ";\n}\n", {false, true}};
}

Dispatch Rig::map(const std::string& expression, const Buffer& x, const Buffer& y,
                  std::uint32_t count, std::uint64_t x_offset, std::uint64_t y_offset) {
  pipelines_.push_back(driver_->compile(map_shader(expression)));
  const std::uint64_t bytes = count * sizeof(std::uint32_t);
  return {pipelines_.back().get(), {{&x, x_offset, bytes}, {&y, y_offset, bytes}}, {count, 1}};
}

std::unique_ptr<Buffer> Rig::upload(const Words& words) const {
  auto buffer = driver_->allocate(std::span(words).size_bytes());
  write(*buffer, words);
  return buffer;
}

void Rig::write(const Buffer& buffer, const Words& words, std::uint64_t offset) const {
  driver_->write(buffer, offset, std::as_bytes(std::span(words)));
}

Words Rig::download(const Buffer& buffer, std::size_t count, std::uint64_t offset) const {
  return finish(*driver_->read({&buffer, offset, count * sizeof(std::uint32_t)}), count);
}

std::unique_ptr<Recording> Rig::record(const std::vector<Dispatch>& dispatches) const {
  return driver_->record(dispatches);
}

Words finish(Readback& readback, std::size_t count) {
  Words words(count);
  readback.finish(std::as_writable_bytes(std::span(words)));
  return words;
}

std::vector<std::string> driver_names() {
  return {
#ifdef WEFT_WEBGPU
      "webgpu",
#endif
#ifdef WEFT_VULKAN
      "vulkan",
#endif
  };
}

}  // namespace weft::gpu::test
