#pragma once

// WEFT_API marks what the shared library exports. Everything else in it is hidden. WEFT_PRIVATE
// hides a type within an exported class, which would otherwise be exported with that.

#if !defined(_WIN32)
#define WEFT_API __attribute__((visibility("default")))
#define WEFT_PRIVATE __attribute__((visibility("hidden")))
#elif defined(WEFT_EXPORTS)
#define WEFT_API __declspec(dllexport)
#define WEFT_PRIVATE
#else
// The API has functions and no variables, and Windows imports a function without being told.
#define WEFT_API
#define WEFT_PRIVATE
#endif
