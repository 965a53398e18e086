/* A DuckDB extension with one function. It links to DuckDB's C interface, of which it declares what it uses. */
#include <stdbool.h>
#include <stdint.h>

typedef void *handle;
struct access {
    void (*set_error)(handle, const char *);
    handle *(*get_database)(handle);
    const void *(*get_api)(handle, const char *);
};
enum { BIGINT = 5 };

int duckdb_connect(handle, handle *), duckdb_register_scalar_function(handle, handle);
handle duckdb_create_scalar_function(void), duckdb_create_logical_type(int), duckdb_data_chunk_get_vector(handle, uint64_t);
void duckdb_scalar_function_set_name(handle, const char *), duckdb_scalar_function_add_parameter(handle, handle);
void duckdb_scalar_function_set_return_type(handle, handle), duckdb_disconnect(handle *);
void duckdb_scalar_function_set_function(handle, void (*)(handle, handle, handle));
void duckdb_vector_ensure_validity_writable(handle), duckdb_validity_set_row_invalid(uint64_t *, uint64_t);
uint64_t duckdb_data_chunk_get_size(handle), *duckdb_vector_get_validity(handle);
bool duckdb_validity_row_is_valid(uint64_t *, uint64_t);
int64_t *duckdb_vector_get_data(handle);

static void twice(handle info, handle rows, handle result) {
    handle numbers = duckdb_data_chunk_get_vector(rows, 0);
    duckdb_vector_ensure_validity_writable(result);
    for (uint64_t row = 0; row < duckdb_data_chunk_get_size(rows); row++) {
        if (duckdb_validity_row_is_valid(duckdb_vector_get_validity(numbers), row))
            duckdb_vector_get_data(result)[row] = 2 * duckdb_vector_get_data(numbers)[row];
        else
            duckdb_validity_set_row_invalid(duckdb_vector_get_validity(result), row);
    }
}

bool twice_init_c_api(handle info, struct access *access) {
    handle connection;
    if (!access->get_api(info, "v1.2.0") || duckdb_connect(*access->get_database(info), &connection)) return false;
    handle function = duckdb_create_scalar_function(), bigint = duckdb_create_logical_type(BIGINT);
    duckdb_scalar_function_set_name(function, "twice");
    duckdb_scalar_function_add_parameter(function, bigint);
    duckdb_scalar_function_set_return_type(function, bigint);
    duckdb_scalar_function_set_function(function, twice);
    bool registered = !duckdb_register_scalar_function(connection, function);
    duckdb_disconnect(&connection);
    return registered;
}
