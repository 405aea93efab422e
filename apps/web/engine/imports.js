// The two imports of src/base/javascript.h, as an Emscripten library. `Module.host` is the Host of
// ../weft/worker/host.ts. Addresses arrive signed.

addToLibrary({
  weft_call: (name, numbers, count) => Module.host.call(name >>> 0, numbers >>> 0, count),

  weft_await__async: true,
  weft_await: (name, numbers, count) =>
    Asyncify.handleAsync(async () => Module.host.call(name >>> 0, numbers >>> 0, count)),
});
