#include "data/duckdb.h"

#include <array>
#include <cstdint>
#include <vector>

#include "base/environment.h"
#include "base/fail.h"
#include "base/platform/library.h"

namespace weft::data {
namespace {

// The few parts of DuckDB's C interface that are used here. It is stable from version to version,
// and declaring them lets Weft be built where DuckDB is not installed.

using Handle = void*;

/// `duckdb_result`, whose members are private to DuckDB.
struct Result {
  std::array<std::uint64_t, 6> opaque;
};

/// `duckdb_string_t`: a length, and either the bytes or a pointer to them.
struct String {
  std::uint32_t length;
  std::array<char, 12> opaque;
};

struct Api {
  std::string library;
  const Path& table;

  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    const platform::Symbol symbol = platform::load_symbol(library, concat("duckdb_", name).c_str());
    if (symbol.address) return reinterpret_cast<Function*>(symbol.address);
    fail(ErrorKind::Unsupported, "Reading ", table, " needs DuckDB's library, 1.3 or later (",
         symbol.failure, "); install it, or give its path in WEFT_DUCKDB.");
  }

  int (*open)(const char*, Handle*) = find<int(const char*, Handle*)>("open");
  void (*close)(Handle*) = find<void(Handle*)>("close");
  int (*connect)(Handle, Handle*) = find<int(Handle, Handle*)>("connect");
  void (*disconnect)(Handle*) = find<void(Handle*)>("disconnect");
  int (*query)(Handle, const char*, Result*) = find<int(Handle, const char*, Result*)>("query");
  int (*prepare)(Handle, const char*, Handle*) = find<int(Handle, const char*, Handle*)>("prepare");
  const char* (*prepare_error)(Handle) = find<const char*(Handle)>("prepare_error");
  void (*destroy_prepare)(Handle*) = find<void(Handle*)>("destroy_prepare");
  int (*stream)(Handle, Result*) = find<int(Handle, Result*)>("execute_prepared_streaming");
  const char* (*result_error)(Result*) = find<const char*(Result*)>("result_error");
  void (*destroy_result)(Result*) = find<void(Result*)>("destroy_result");
  std::uint64_t (*column_count)(Result*) = find<std::uint64_t(Result*)>("column_count");
  Handle (*fetch_chunk)(Result) = find<Handle(Result)>("fetch_chunk");
  void (*destroy_chunk)(Handle*) = find<void(Handle*)>("destroy_data_chunk");
  std::uint64_t (*row_count)(Handle) = find<std::uint64_t(Handle)>("data_chunk_get_size");
  Handle (*column)(Handle,
                   std::uint64_t) = find<Handle(Handle, std::uint64_t)>("data_chunk_get_vector");
  String* (*strings)(Handle) = find<String*(Handle)>("vector_get_data");
  std::uint64_t* (*validity)(Handle) = find<std::uint64_t*(Handle)>("vector_get_validity");
  bool (*is_valid)(std::uint64_t*, std::uint64_t) =
      find<bool(std::uint64_t*, std::uint64_t)>("validity_row_is_valid");
  const char* (*bytes_of)(String*) = find<const char*(String*)>("string_t_data");
};

/// One of DuckDB's objects, with the function that frees it.
template <class T>
struct Owned {
  explicit Owned(void (*free)(T*), T value = {}) : value(value), free(free) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { free(&value); }

  T value;
  void (*free)(T*);
};

/// DuckDB downloads nothing, writes nothing, and keeps nothing of a file that it has passed on.
constexpr const char* kSettings =
    "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
    "SET temp_directory = ''; SET enable_external_file_cache = false; SET threads = 1;";

/// Returns whether `take` wants more.
bool take_chunk(const Api& api, Handle chunk, std::uint64_t columns,
                const std::function<bool(Cells)>& take) {
  std::vector<std::optional<std::string_view>> cells(columns);
  for (std::uint64_t row = 0; row < api.row_count(chunk); ++row) {
    for (std::uint64_t i = 0; i < columns; ++i) {
      Handle column = api.column(chunk, i);
      String& cell = api.strings(column)[row];
      cells[i].reset();
      if (api.is_valid(api.validity(column), row))
        cells[i].emplace(api.bytes_of(&cell), cell.length);
    }
    if (!take(cells)) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> query_rows(const std::string& sql, const Path& table,
                                      const std::function<bool(Cells)>& take,
                                      std::string_view settings) {
  const std::string named = path_variable({"WEFT_DUCKDB"});
  const Api api{named.empty() ? platform::library_file("duckdb") : named, table};
  Owned<Handle> database(api.close);
  Owned<Handle> connection(api.disconnect);
  if (api.open(nullptr, &database.value) != 0 ||
      api.connect(database.value, &connection.value) != 0 ||
      api.query(connection.value, concat(kSettings, settings).c_str(), nullptr) != 0) {
    fail(ErrorKind::Unsupported, api.library, " does not start; install DuckDB 1.3 or later.");
  }
  Owned<Handle> statement(api.destroy_prepare);
  if (api.prepare(connection.value, sql.c_str(), &statement.value) != 0)
    return api.prepare_error(statement.value);

  Owned<Result> result(api.destroy_result);
  for (bool goes_on = api.stream(statement.value, &result.value) == 0; goes_on;) {
    const Owned<Handle> chunk(api.destroy_chunk, api.fetch_chunk(result.value));
    goes_on = chunk.value && take_chunk(api, chunk.value, api.column_count(&result.value), take);
  }
  const char* error = api.result_error(&result.value);
  return error ? std::optional<std::string>(error) : std::nullopt;
}

}  // namespace weft::data
